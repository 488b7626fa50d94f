//! The cluster key, the admin token and the first device login.
//!
//! The last two are derived, so every node of a cluster has the same ones without being told.

use crate::credentials::{self, Login};
use crate::files;
use crate::settings::{Settings, WrongSetting};
use acsd_cluster::Keyring;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};

pub(crate) const TOKEN_FILE: &str = "admin.token";
const KEY_FILE: &str = "cluster.key";
const LOGINS_FILE: &str = "cwmp.credentials";
const DEVICE_USER: &str = "cpe";
/// As hex, short enough for any device's password field.
const DEVICE_PASSWORD_BYTES: usize = 12;

/// The logins that devices may use.
#[derive(Clone)]
pub(crate) struct DeviceLogins {
    pub(crate) logins: Vec<Login>,
    pub(crate) file: PathBuf,
    /// Whether the file was made just now.
    pub(crate) is_new: bool,
}

pub(crate) fn key_file(settings: &Settings) -> PathBuf {
    settings.cluster.cluster_key_file.clone().unwrap_or_else(|| settings.data_dir().join(KEY_FILE))
}

/// Whether a node has run in this directory, and so has bound its data to a key.
pub(crate) fn has_been_used(directory: &Path) -> bool {
    directory.join(TOKEN_FILE).exists() || acsd_cluster::has_had_a_cluster(directory)
}

/// Like [`read_keyring`], but makes the key of a node that is new and alone. No other could use a new key.
pub(crate) fn read_or_make_keyring(settings: &Settings) -> Result<Keyring> {
    let is_new_and_alone = settings.cluster.join.is_empty() && !has_been_used(settings.data_dir());
    if is_new_and_alone && settings.cluster.cluster_key_file.is_none() && !key_file(settings).exists() {
        let key = hex::encode(rand::random::<[u8; 32]>());
        files::write_private(settings.data_dir(), KEY_FILE, &format!("{key}\n"))?;
    }
    read_keyring(settings)
}

pub(crate) fn read_keyring(settings: &Settings) -> Result<Keyring> {
    let file = key_file(settings);
    ensure!(
        settings.cluster.cluster_key_file.is_some() || file.exists(),
        "this needs its cluster's key, and there is none at {}; copy the key there, or name it with --cluster-key-file",
        file.display()
    );
    let wrong = || WrongSetting("cluster-key-file");
    let key = files::read(&file).with_context(wrong)?;
    let keyring = Keyring::new(&key, None).with_context(|| format!("in {}", file.display())).with_context(wrong)?;
    let Some(second) = &settings.cluster.accepted_cluster_key_file else { return Ok(keyring) };
    let with_second =
        |bytes: Vec<u8>| Keyring::new(&key, Some(&bytes)).with_context(|| format!("in {}", second.display()));
    files::read(second).and_then(with_second).context(WrongSetting("accepted-cluster-key-file"))
}

/// The token to hand out, then any other that is accepted.
pub(crate) fn admin_tokens(keyring: &Keyring) -> Vec<String> {
    keyring.derive("api: admin token").iter().map(|key| format!("acsd_{}", hex::encode(key))).collect()
}

pub(crate) fn write_admin_token(directory: &Path, keyring: &Keyring) -> Result<()> {
    files::write_private(directory, TOKEN_FILE, &format!("{}\n", admin_tokens(keyring)[0]))
}

/// The logins in the operator's file, else any in the data directory. `None` with open access.
pub(crate) fn read_logins(settings: &Settings) -> Result<Option<DeviceLogins>> {
    let own = Some(settings.data_dir().join(LOGINS_FILE)).filter(|file| file.exists() && !settings.devices.open_access);
    let read = |file: PathBuf| {
        let logins = credentials::read(&file).context(WrongSetting("cwmp-credentials-file"))?;
        Ok(DeviceLogins { logins, file, is_new: false })
    };
    settings.devices.cwmp_credentials_file.clone().or(own).map(read).transpose()
}

/// Makes a login in the data directory, unless access is open. Devices keep it for life, so `secret` must outlast any
/// change of the cluster key.
pub(crate) fn make_logins(settings: &Settings, secret: &[u8; 32]) -> Result<Option<DeviceLogins>> {
    if settings.devices.open_access {
        return Ok(None);
    }
    let password = hex::encode(&Keyring::new(secret, None)?.derive("cwmp: first login")[0][..DEVICE_PASSWORD_BYTES]);
    files::write_private(settings.data_dir(), LOGINS_FILE, &format!("{DEVICE_USER}:{password}\n"))?;
    Ok(read_logins(settings)?.map(|logins| DeviceLogins { is_new: true, ..logins }))
}
