//! Certificates for the CWMP listeners and the API.

use crate::settings::{ApiTls, Identity, Settings, TlsVersion, WrongSetting};
use crate::{files, net};
use anyhow::{Context, Result, ensure};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject};
use rustls::version::{TLS12, TLS13};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const AUTHORITY_FILE: &str = "api-ca.crt";
const AUTHORITY_KEY_FILE: &str = "api-ca.key";

/// How the API is secured.
#[derive(Default)]
pub(crate) struct ApiSecurity {
    pub(crate) config: Option<Arc<ServerConfig>>,
    /// The certificate that clients must be given, if it is our own.
    pub(crate) authority: Option<PathBuf>,
}

pub(crate) fn load(identity: &Identity) -> Result<Arc<ServerConfig>> {
    let (certificate, key) = (identity.certificate.display(), identity.key.display());
    let chain = CertificateDer::pem_slice_iter(files::read_text(&identity.certificate)?.as_bytes())
        .collect::<Result<Vec<_>, _>>();
    let chain = chain.with_context(|| format!("{certificate} is not valid PEM"))?;
    ensure!(!chain.is_empty(), "{certificate} holds no certificate; it must be PEM, with BEGIN CERTIFICATE");
    let secret = PrivateKeyDer::from_pem_slice(files::read_text(&identity.key)?.as_bytes()).ok();
    let secret = secret.with_context(|| format!("{key} holds no private key; it must be PEM, with no passphrase"))?;
    configure(chain, secret, identity.lowest).with_context(|| {
        format!("cannot use {certificate} with {key}; the key must be that of the file's first certificate")
    })
}

pub(crate) fn for_api(settings: &Settings) -> Result<ApiSecurity> {
    let api = &settings.api;
    if let (Some(certificate), Some(key)) = (api.api_cert_file.clone(), api.api_key_file.clone()) {
        let config = load(&Identity { certificate, key, lowest: TlsVersion::V1_2 });
        let config = config.context(WrongSetting("api-cert-file and api-key-file"))?;
        return Ok(ApiSecurity { config: Some(config), authority: None });
    }
    if api.api_tls == ApiTls::Off || (api.api_tls == ApiTls::Auto && api.api_listen.ip().is_loopback()) {
        return Ok(ApiSecurity::default());
    }
    // The authority is kept and the certificate made anew, so that clients go on trusting a host that has moved.
    let (authority, key) = (own_authority(settings.data_dir())?, KeyPair::generate()?);
    let certificate = CertificateParams::new(own_names(settings))?.signed_by(&key, &authority)?;
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let config = configure(vec![certificate.der().clone()], key, TlsVersion::V1_2)?;
    Ok(ApiSecurity { config: Some(config), authority: Some(settings.data_dir().join(AUTHORITY_FILE)) })
}

fn own_authority(directory: &Path) -> Result<CertifiedIssuer<'static, KeyPair>> {
    let key_file = directory.join(AUTHORITY_KEY_FILE);
    let is_new = !key_file.exists();
    if is_new {
        files::write_private(directory, AUTHORITY_KEY_FILE, &KeyPair::generate()?.serialize_pem())?;
    }
    let key = KeyPair::from_pem(&files::read_text(&key_file)?);
    let key = key.with_context(|| format!("{} is damaged; remove it to have a new one made", key_file.display()))?;
    let mut params = CertificateParams::default();
    let name = format!("acsd API authority {}", hex::encode(params.key_identifier(&key)));
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let authority = CertifiedIssuer::self_signed(params, key)?;
    if is_new || !directory.join(AUTHORITY_FILE).exists() {
        files::write_private(directory, AUTHORITY_FILE, &authority.pem())?;
    }
    Ok(authority)
}

fn own_names(settings: &Settings) -> Vec<String> {
    let advertised = settings.cluster.peer_advertise.as_ref().and_then(|peer| peer.rsplit_once(':'));
    let mut names = vec!["localhost".into(), net::host_name(), settings.name()];
    names.extend(advertised.map(|(host, _)| host.into()));
    names.extend(net::host_addresses().iter().map(ToString::to_string));
    names.push(net::dialable(settings.api.api_listen).ip().to_string());
    names.extend(settings.api.api_names.clone());
    names.retain(|name| ServerName::try_from(name.as_str()).is_ok());
    names.sort();
    names.dedup();
    names
}

fn configure(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
    lowest: TlsVersion,
) -> Result<Arc<ServerConfig>> {
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and keeps the build simple")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let versions: &[_] = if lowest == TlsVersion::V1_2 { &[&TLS13, &TLS12] } else { &[&TLS13] };
    let builder = ServerConfig::builder_with_provider(provider).with_protocol_versions(versions)?;
    Ok(Arc::new(builder.with_no_client_auth().with_single_cert(chain, key)?))
}
