//! Mutual TLS on the peer port. The files are read for each connection, so renewal needs no restart.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use inorder_proto::internal::v1::Account;
use inorder_proto::role;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

use super::connections::Connection;

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Member,
    Operator,
    /// A proxy.
    Client(Account),
}

impl Role {
    /// Of a certificate whose chain has been verified.
    pub fn of(certificate: &CertificateDer<'_>) -> Option<Role> {
        let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
        // Compared whole: a wildcard name gives no role.
        let named = certificate.valid_dns_names().find_map(|name| match name {
            role::MEMBER => Some(Role::Member),
            role::OPERATOR => Some(Role::Operator),
            role::CLIENT => Some(Role::Client(Account::default())),
            _ => None,
        });
        named
            .or_else(|| certificate.valid_uri_names().find_map(Account::from_uri).map(Role::Client))
    }

    pub fn is_service_account(&self) -> bool {
        matches!(self, Role::Client(account) if account.is_named())
    }
}

/// A directory with `ca.crt`, `tls.crt` and `tls.key`.
#[derive(Clone)]
pub struct Tls {
    dir: PathBuf,
}

struct Credentials {
    roots: Arc<RootCertStore>,
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
}

/// The process must install the same one as its default, for the operator.
#[expect(deprecated, reason = "kube and tonic use ring, and one binary should carry one provider")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

impl Tls {
    pub fn new(dir: PathBuf) -> anyhow::Result<Self> {
        let tls = Self { dir };
        tls.client_config()?;
        Ok(tls)
    }

    pub fn own_role(&self) -> anyhow::Result<Option<Role>> {
        Ok(Role::of(&self.load()?.chain[0]))
    }

    fn load(&self) -> anyhow::Result<Credentials> {
        let unreadable = |name: &str| format!("cannot read {}", self.dir.join(name).display());
        let certificates = |name: &str| {
            let all =
                CertificateDer::pem_file_iter(self.dir.join(name)).and_then(Iterator::collect);
            let all: Vec<_> = all.with_context(|| unreadable(name))?;
            anyhow::ensure!(!all.is_empty(), "{}: it holds no PEM certificate", unreadable(name));
            Ok(all)
        };
        let mut roots = RootCertStore::empty();
        for root in certificates("ca.crt")? {
            roots.add(root).with_context(|| unreadable("ca.crt"))?;
        }
        let key = PrivateKeyDer::from_pem_file(self.dir.join("tls.key"))
            .with_context(|| unreadable("tls.key"))?;
        Ok(Credentials { roots: Arc::new(roots), chain: certificates("tls.crt")?, key })
    }

    fn client_config(&self) -> anyhow::Result<ClientConfig> {
        let Credentials { roots, chain, key } = self.load()?;
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let mut config =
            builder.with_client_auth_cert(chain, key).context("tls.key does not fit tls.crt")?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(config)
    }

    pub async fn connect(&self, tcp: TcpStream) -> anyhow::Result<client::TlsStream<TcpStream>> {
        let connector = TlsConnector::from(Arc::new(self.client_config()?));
        Ok(connector.connect(ServerName::try_from(role::MEMBER)?, tcp).await?)
    }

    pub async fn accept(&self, tcp: Connection) -> anyhow::Result<server::TlsStream<Connection>> {
        let Credentials { roots, chain, key } = self.load()?;
        let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider()).build()?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(TlsAcceptor::from(Arc::new(config)).accept(tcp).await?)
    }
}
