//! A sidecar that stores the queues and votes.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{anyhow, bail};
use inorder_proto::internal::v1::call::Command;
use inorder_proto::internal::v1::forward_service_server::ForwardServiceServer;
use inorder_proto::internal::v1::raft_service_server::RaftServiceServer;
use inorder_proto::internal::v1::{Transfer, task};
use inorder_proto::v1::{ApplyRequest, Definitions, Member, MemberState};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use super::admission::{accept_if_all_moved, admit};
use super::{default_consumer, dialer, drain, needs_tls};
use crate::api::{self, ClusterApi, Standing};
use crate::dial::{Dialer, PEER_MESSAGE_BYTES_MAX};
use crate::leader::{Office, open_office};
use crate::ports::Port;
use crate::probes::{Probes, Serving};
use crate::raft::{RaftApi, Replica};
use crate::route::{ForwardApi, Router, follow_raft, through_fellows};
use crate::storage::{Damaged, DataDir};

const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct ReplicaOptions {
    pub data_dir: PathBuf,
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
        /// Keep applications out of a new cluster, where a notification would match nothing.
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
    dialer: Dialer,
}

impl Peering {
    async fn open(mode: &Mode) -> anyhow::Result<Self> {
        let Mode::Member { peer_listen, advertise, tls_dir, insecure, .. } = mode else {
            return Ok(Self { port: None, address: String::new(), dialer: dialer(None)? });
        };
        let port = Port::bind(peer_listen, "--peer-listen").await?;
        if tls_dir.is_none() && !insecure && !port.address.ip().is_loopback() {
            return Err(needs_tls(port.address));
        }
        let bound = (!port.address.ip().is_unspecified()).then(|| port.address.to_string());
        let address = advertise.clone().or(bound).unwrap_or_default();
        Ok(Self { port: Some(port), address, dialer: dialer(tls_dir.clone())? })
    }
}

/// Serves until `stop` ends, or a Reset or Recover asks for a restart.
pub async fn run_replica(
    options: ReplicaOptions,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<Ending> {
    let dir = Arc::new(DataDir::open(&options.data_dir)?);
    let Peering { port: peers, address, dialer } = Peering::open(&options.mode).await?;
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

    let standing = admit(&dir, &dialer, &address).await?;
    let running = take_part(&standing, &options.mode, &probes)?;
    let forward = running.clone().map(|(replica, office)| ForwardApi {
        direct: follow_raft(replica.clone(), office.clone()),
        replica,
        office,
    });
    let routes = match &forward {
        Some(forward) => through_fellows(forward.replica.clone(), forward.direct.clone()),
        None => watch::channel(None).1,
    };
    let router = Router::new(routes, default_consumer());
    if let (Mode::Alone { definitions }, Some((replica, _))) = (options.mode, &running) {
        set_up_alone(replica, &router, definitions).await?;
    }

    let restart = CancellationToken::new();
    let cluster = ClusterApi {
        dir: dir.clone(),
        address,
        dialer: dialer.clone(),
        standing: standing.clone(),
        router: router.clone(),
        restart: restart.clone(),
    };
    let services = api::services(router.clone(), probes.metrics.clone(), Some(cluster));
    if let Some(port) = peers {
        port.serve_peers(with_peer_services(services.clone(), forward), dialer.tls.clone());
    }
    console.serve_http(inorder_console::routes(services.clone()));
    _ = probes.serving.set(Serving { router: router.clone(), replica: running.clone() });
    let server = applications.serve_applications(services, probes, router.draining.clone())?;

    let ending = tokio::select! {
        () = stop => Ending::Stopped,
        () = restart.cancelled() => {
            // Lets the answer to Reset or Recover leave; no other call here can be answered.
            tokio::time::sleep(Duration::from_millis(100)).await;
            return Ok(Ending::Restart);
        }
        ending = own_ending(&standing, &dir, &dialer, &router) => return ending,
    };
    tracing::info!("stopping");
    if let Some((replica, _)) = running.as_ref().filter(|(_, office)| office.borrow().is_some()) {
        let hand_over = task::Kind::Transfer(Transfer { from_id: replica.host.id, to_id: 0 });
        _ = tokio::time::timeout(HANDOVER_TIMEOUT, router.cluster_task(hand_over)).await;
    }
    drain(&router, server).await;
    if let Some((replica, _)) = running {
        replica.stop().await;
    }
    Ok(ending)
}

fn take_part(
    standing: &Standing,
    mode: &Mode,
    probes: &Probes,
) -> anyhow::Result<Option<(Replica, Office)>> {
    const COPIED: &str = "the data directory is a copy of a cluster member's, so it may have forgotten votes and \
        writes. It takes no part unless every voter was copied with it; otherwise use `inorder cluster replace`";
    match (standing, mode) {
        (Standing::Running(replica), _) => {
            probes.metrics.registry.register(Box::new(replica.host.log.fsync_seconds()))?;
            let (log, state) = (replica.host.log.clone(), replica.host.state.clone());
            tokio::task::spawn_blocking(move || log.scrub());
            tokio::spawn(async move { state.scrub().await });
            tokio::spawn(crate::heap::keep_trimmed());
            let await_apply = matches!(mode, Mode::Member { await_apply: true, .. });
            let office = open_office(replica.clone(), probes.metrics.clone(), await_apply);
            return Ok(Some((replica.clone(), office)));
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
    Ok(None)
}

async fn own_ending(
    standing: &Standing,
    dir: &DataDir,
    dialer: &Dialer,
    router: &Router,
) -> anyhow::Result<Ending> {
    match standing {
        Standing::Running(replica) => tokio::select! {
            () = replica.host.contradicted.cancelled() => Ok(Ending::Restart),
            failure = replica.failure() => Err(failure),
            recorded = replica.superseded(|| router.has_leader()) => Ok(recorded.map(|()| Ending::Restart)?),
        },
        Standing::Copied(holdings) => {
            accept_if_all_moved(dir, dialer, holdings).await.map(|()| Ending::Restart)
        }
        Standing::Damaged(_) | Standing::Stopped { .. } => std::future::pending().await,
    }
}

fn with_peer_services(services: Routes, forward: Option<ForwardApi>) -> Routes {
    let Some(forward) = forward else { return services };
    let raft = RaftServiceServer::new(RaftApi::new(forward.replica.clone()));
    let forward = ForwardServiceServer::new(forward);
    services
        .add_service(raft.max_decoding_message_size(PEER_MESSAGE_BYTES_MAX))
        .add_service(forward.max_decoding_message_size(PEER_MESSAGE_BYTES_MAX))
}

async fn set_up_alone(
    replica: &Replica,
    router: &Arc<Router>,
    definitions: Option<Definitions>,
) -> anyhow::Result<()> {
    if replica.host.dir.identity().cluster_id.is_empty() {
        api::found(replica, vec![Member { id: replica.host.id, voter: true, ..Member::default() }])
            .await?;
    } else if replica.members().iter().any(|member| member.voter && member.id != replica.host.id) {
        bail!(
            "the data directory belongs to a member of a larger cluster; start it with `inorder sidecar`"
        );
    }
    if definitions.is_some() {
        let applied = router.call(Command::Apply(ApplyRequest { definitions }), |_| Ok(())).await;
        applied.map_err(|refusal| anyhow!("cannot apply the QueueSet: {}", refusal.message))?;
    }
    Ok(())
}
