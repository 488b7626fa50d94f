//! Mutual TLS from the cluster key alone.
//!
//! Each key yields the same Ed25519 authority on every node, and a node issues itself a certificate at start. So a
//! handshake proves that both ends hold a cluster key; which node is which is checked in each call.

use super::client::Lane;
use crate::keyring::listed;
use crate::{Keyring, StartError};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_ED25519};
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig, version::TLS13};
use std::error::Error;
use std::io;
use std::sync::Arc;
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

const PEER_NAME: &str = "peer.acsd.invalid";
/// Asking for this name marks a connection as one for the product's calls.
pub(super) const CALLS_NAME: &str = "calls.acsd.invalid";
/// What comes before an Ed25519 seed in PKCS #8 (RFC 8410).
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

#[derive(Clone)]
pub(crate) struct Tls {
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

impl Tls {
    pub(crate) fn new(keyring: &Keyring) -> Result<Self, StartError> {
        Self::derive(keyring).map_err(|error| StartError::Failed(format!("cannot set up TLS for peers: {error}")))
    }

    fn derive(keyring: &Keyring) -> Result<Self, Box<dyn Error>> {
        let mut authorities = Vec::new();
        let mut roots = RootCertStore::empty();
        for (seed, fingerprint) in keyring.derive("cluster: peer authority").iter().zip(keyring.fingerprints()) {
            let der = PrivatePkcs8KeyDer::from([PKCS8_PREFIX, seed].concat());
            let mut params = CertificateParams::default();
            params.distinguished_name.push(DnType::CommonName, format!("acsd cluster key {}", listed([fingerprint])));
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            let authority =
                CertifiedIssuer::self_signed(params, KeyPair::from_pkcs8_der_and_sign_algo(&der, &PKCS_ED25519)?)?;
            roots.add(authority.der().clone())?;
            authorities.push(authority);
        }
        // The default validity spans millennia, so that a wrong clock cannot cut a node off.
        let key = KeyPair::generate_for(&PKCS_ED25519)?;
        let chain = vec![
            CertificateParams::new([PEER_NAME.into(), CALLS_NAME.into()])?
                .signed_by(&key, &authorities[0])?
                .der()
                .clone(),
        ];
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());

        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and keeps the build simple")]
        let (provider, roots) = (Arc::new(rustls::crypto::ring::default_provider()), Arc::new(roots));
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build()?;
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain.clone(), key.clone_key())?;
        server.alpn_protocols = vec![b"h2".to_vec()];
        server.send_tls13_tickets = 0;
        let mut client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)?;
        client.alpn_protocols.clone_from(&server.alpn_protocols);
        Ok(Self { acceptor: Arc::new(server).into(), connector: Arc::new(client).into() })
    }

    pub(super) async fn accept(&self, stream: TcpStream) -> io::Result<server::TlsStream<TcpStream>> {
        stream.set_nodelay(true)?;
        self.acceptor.accept(stream).await
    }

    pub(super) async fn connect(&self, stream: TcpStream, lane: Lane) -> io::Result<client::TlsStream<TcpStream>> {
        stream.set_nodelay(true)?;
        let name = if lane == Lane::Calls { CALLS_NAME } else { PEER_NAME };
        self.connector.connect(ServerName::try_from(name).map_err(io::Error::other)?, stream).await
    }
}

/// Whether a handshake failed because the two ends hold different keys.
pub(super) fn is_wrong_key(error: &io::Error) -> bool {
    use rustls::{AlertDescription::UnknownCA, Error::*};
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    matches!(cause, Some(InvalidCertificate(_) | AlertReceived(UnknownCA)))
}
