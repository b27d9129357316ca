//! The process of a replica.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{anyhow, bail};
use inorder_engine::ENGINE_VERSION;
use inorder_proto::internal::v1::Call;
use inorder_proto::internal::v1::call::Command;
use inorder_proto::v1::{self, ApplyRequest, Definitions, MemberState};

use super::ports::Port;
use super::probes::{Probes, Serving};
use super::{default_consumer, needs_tls, tcp};
use crate::api;
use crate::directory::Directory;
use crate::net::tcp::Tcp;
use crate::node::member::{Member, Settings};
use crate::raft::Replica;
use crate::raft::admission::Standing;
use crate::route::Router;
use crate::seam::ambient;
use crate::seam::disk::Damaged;
use crate::storage::DataDir;

pub struct ReplicaOptions {
    pub data_dir: PathBuf,
    /// What the volume is called. Under another name, the data is a copy.
    pub volume_id: Option<String>,
    pub listen: String,
    pub metrics_listen: String,
    pub console_listen: String,
    pub queueset: String,
    pub mode: Mode,
}

pub enum Mode {
    /// A cluster of one with no peer port. It founds itself, and applies `definitions` before it serves.
    Alone { definitions: Option<Definitions> },
    Member {
        peer_listen: String,
        advertise: Option<String>,
        tls_dir: Option<PathBuf>,
        insecure: bool,
        /// Stay up when damaged, for the operator to reset.
        await_repair: bool,
        await_apply: bool,
    },
}

#[derive(PartialEq)]
pub enum Ending {
    Stopped,
    /// The caller must start the program again, in place.
    Restart,
}

/// The peer port and how others reach it.
struct Peering {
    port: Option<Port>,
    address: String,
    network: Arc<Tcp>,
}

impl Peering {
    async fn open(mode: &Mode) -> anyhow::Result<Self> {
        let Mode::Member { peer_listen, advertise, tls_dir, insecure, .. } = mode else {
            return Ok(Self { port: None, address: String::new(), network: tcp(None)? });
        };
        let port = Port::bind(peer_listen, "--peer-listen").await?;
        if tls_dir.is_none() && !insecure && !port.address.ip().is_loopback() {
            return Err(needs_tls(port.address));
        }
        let bound = (!port.address.ip().is_unspecified()).then(|| port.address.to_string());
        let address = advertise.clone().or(bound).unwrap_or_default();
        Ok(Self { port: Some(port), address, network: tcp(tls_dir.clone())? })
    }
}

/// Serves until `stop` ends, or a Reset or Recover asks for a restart.
pub async fn run_replica(
    options: ReplicaOptions,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<Ending> {
    let dir = Arc::new(DataDir::on(Directory::open(&options.data_dir, options.volume_id)?)?);
    let Peering { port: peers, address, network } = Peering::open(&options.mode).await?;
    let applications = Port::bind(&options.listen, "--listen").await?;
    let metrics = Port::bind(&options.metrics_listen, "--metrics-listen").await?;
    let console = Port::bind(&options.console_listen, "--console-listen").await?;
    tracing::info!(
        listen = %applications.address,
        peer = peers.as_ref().map(|port| port.address.to_string()),
        metrics = %metrics.address,
        console = %console.address,
        member = dir.identity().member_id,
        "listening"
    );
    let probes = Probes::new(options.queueset)?;
    metrics.serve_http(probes.routes());

    let settings = Settings {
        address,
        engine_version: ENGINE_VERSION,
        await_apply: matches!(options.mode, Mode::Member { await_apply: true, .. }),
        consumer: default_consumer(),
    };
    let member = Member::start(dir, network.clone(), probes.metrics.clone(), settings).await?;
    take_part(&member.standing, &options.mode, &probes)?;
    let (router, api) = (member.router.clone(), member.api.clone());
    if let (Mode::Alone { definitions }, Some(replica)) = (options.mode, member.standing.replica())
    {
        set_up_alone(replica, &router, definitions).await?;
    }
    if let Some(port) = peers {
        port.serve_peers(member.peer_services.clone(), network.tls.clone());
    }
    console.serve_http(inorder_console::routes(&api));
    _ = probes.serving.set(Serving { router: router.clone(), replica: member.running.clone() });
    let server = applications.serve_applications(api, probes, router.draining.clone())?;

    tokio::select! {
        () = stop => {}
        ending = member.ending() => return ending.map(|()| Ending::Restart),
    }
    tracing::info!("stopping");
    member.stop(server).await;
    Ok(Ending::Stopped)
}

fn take_part(standing: &Standing, mode: &Mode, probes: &Probes) -> anyhow::Result<()> {
    const COPIED: &str = "the data directory is a copy of a cluster member's, so it may have forgotten votes and \
        writes. It takes no part unless every voter was copied with it; otherwise use `inorder cluster replace`";
    match (standing, mode) {
        (Standing::Running(replica), _) => {
            probes.metrics.registry.register(Box::new(replica.host.log.fsync_seconds()))?;
            let (log, state) = (replica.host.log.clone(), replica.host.state.clone());
            ambient::spawn_blocking("scrub", async move { log.scrub() });
            ambient::spawn(async move { state.scrub().await });
        }
        (Standing::Damaged(reason), Mode::Member { await_repair: true, .. }) => {
            tracing::error!("{}", Damaged(reason.clone()));
        }
        (Standing::Damaged(reason), _) => bail!(Damaged(reason.clone())),
        (Standing::Copied(_), Mode::Member { .. }) => tracing::error!("{COPIED}"),
        (Standing::Copied(_), Mode::Alone { .. }) => bail!(COPIED),
        (Standing::Stopped { state, why, .. }, Mode::Member { .. }) => {
            probes.is_contradicted.store(*state == MemberState::Contradicted, Ordering::Relaxed);
            tracing::error!("this replica takes no part: {why}");
        }
        (Standing::Stopped { why, .. }, Mode::Alone { .. }) => {
            bail!("this replica takes no part: {why}")
        }
    }
    Ok(())
}

async fn set_up_alone(
    replica: &Replica,
    router: &Arc<Router>,
    definitions: Option<Definitions>,
) -> anyhow::Result<()> {
    if replica.host.identity().cluster_id.is_empty() {
        api::found(
            replica,
            vec![v1::Member { id: replica.host.id, voter: true, ..Default::default() }],
        )
        .await?;
    } else if replica.members().iter().any(|member| member.voter && member.id != replica.host.id) {
        bail!(
            "the data directory belongs to a member of a larger cluster; start it with `inorder sidecar`"
        );
    }
    if definitions.is_some() {
        let command = Some(Command::Apply(ApplyRequest { definitions }));
        let applied = router.call(Box::new(Call { command, ..Call::default() }), |_| Ok(())).await;
        applied.map_err(|refusal| anyhow!("cannot apply the QueueSet: {}", refusal.message))?;
    }
    Ok(())
}
