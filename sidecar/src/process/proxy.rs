//! The process of a proxy.

use std::path::PathBuf;

use inorder_proto::internal::v1::Account;

use super::ports::Port;
use super::probes::{Probes, Serving};
use super::{default_consumer, needs_tls, tcp};
use crate::net::tls::{Role, Tls};
use crate::node::proxy::Proxy;

pub struct ProxyOptions {
    /// HOST:PORT of any members' peer ports.
    pub members: Vec<String>,
    pub listen: String,
    pub metrics_listen: String,
    pub tls_dir: Option<PathBuf>,
    pub insecure: bool,
    pub queueset: String,
}

/// Serves until `stop` ends.
pub async fn run_proxy(
    options: ProxyOptions,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    if options.tls_dir.is_none() && !options.insecure {
        for member in &options.members {
            let resolved = tokio::net::lookup_host(member).await;
            if !resolved
                .is_ok_and(|mut addresses| addresses.all(|address| address.ip().is_loopback()))
            {
                return Err(needs_tls(member));
            }
        }
    }
    let network = tcp(options.tls_dir)?;
    let account = match network.tls.as_ref().map(Tls::own_role).transpose()?.flatten() {
        Some(Role::Client(account)) => account,
        _ => Account::default(),
    };
    let applications = Port::bind(&options.listen, "--listen").await?;
    let metrics = Port::bind(&options.metrics_listen, "--metrics-listen").await?;
    tracing::info!(listen = %applications.address, metrics = %metrics.address, "listening");

    let probes = Probes::new(options.queueset)?;
    let Proxy { router, api } =
        Proxy::start(options.members, network, probes.metrics.clone(), default_consumer(), account);
    _ = probes.serving.set(Serving { router: router.clone(), replica: None });
    metrics.serve_http(probes.routes());
    let server = applications.serve_applications(api, probes, router.draining.clone())?;

    stop.await;
    router.drain(server).await;
    Ok(())
}
