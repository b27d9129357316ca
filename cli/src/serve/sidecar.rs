//! `inorder dev` and `inorder sidecar`.

use std::path::PathBuf;

use anyhow::Result;
use inorder_sidecar::{Ending, Mode, ProxyOptions, ReplicaOptions, run_proxy, run_replica};

use crate::signals::Stop;
use crate::{connection, manifest};

#[derive(clap::Args)]
struct Ports {
    /// Where applications call: gRPC with no authentication, so keep it on loopback.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7400")]
    listen: String,
    /// Where /metrics, /livez and /readyz are served.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7402")]
    metrics_listen: String,
    /// Where a replica serves the web console; keep it on loopback too.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7403")]
    console_listen: String,
}

impl Ports {
    async fn run_replica(
        self,
        (data_dir, volume_id): (PathBuf, Option<String>),
        queueset: String,
        mode: Mode,
        mut stop: Stop,
    ) -> Result<Ending> {
        let Self { listen, metrics_listen, console_listen } = self;
        let options = ReplicaOptions {
            data_dir,
            volume_id,
            listen,
            metrics_listen,
            console_listen,
            queueset,
            mode,
        };
        run_replica(options, stop.requested()).await
    }
}

#[derive(clap::Args)]
pub struct Dev {
    /// A file of QueueSet, Queue and Workflow resources to apply at the start, or - for standard input. Default: keep what was last applied.
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Which QueueSet, if the file has several.
    #[arg(long, requires = "file")]
    name: Option<String>,
    /// Where the data is kept.
    #[arg(long, value_name = "DIR", default_value = "inorder-data")]
    data_dir: PathBuf,
    #[command(flatten)]
    ports: Ports,
}

impl Dev {
    pub async fn run(self, stop: Stop) -> Result<Ending> {
        let definitions = self
            .file
            .map(|file| manifest::load(&file, self.name.as_deref()))
            .transpose()?
            .map(|it| it.definitions);
        self.ports
            .run_replica((self.data_dir, None), String::new(), Mode::Alone { definitions }, stop)
            .await
    }
}

#[derive(clap::Args)]
pub struct Sidecar {
    /// Where the replica keeps its data.
    #[arg(long, value_name = "DIR", required_unless_present = "proxy")]
    data_dir: Option<PathBuf>,
    /// What the data's volume is called. Under another name, the data is taken for a copy.
    #[arg(long, value_name = "ID", env = "INORDER_VOLUME_ID")]
    volume_id: Option<String>,
    /// Store nothing, and carry calls to the replicas at these peer addresses.
    #[arg(
        long,
        value_name = "HOST:PORT",
        value_delimiter = ',',
        value_parser = connection::address,
        conflicts_with_all = ["data_dir", "peer_listen", "advertise", "console_listen", "await_repair", "await_apply"]
    )]
    proxy: Vec<String>,
    #[command(flatten)]
    ports: Ports,
    /// Where other replicas, proxies and the operator call.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7401")]
    peer_listen: String,
    /// The address at which the others reach the peer port. Default: the one it listens on.
    #[arg(long, value_name = "HOST:PORT", value_parser = connection::address)]
    advertise: Option<String>,
    /// A directory with ca.crt, tls.crt and tls.key, for mutual TLS between peers.
    #[arg(long, value_name = "DIR")]
    tls_dir: Option<PathBuf>,
    /// Allow peers without TLS beyond loopback. Whoever reaches the peer port can then do anything.
    #[arg(long, conflicts_with = "tls_dir")]
    insecure: bool,
    /// The `queueset` label of the metrics. A replica prefers the name that was applied.
    #[arg(long, value_name = "NAME")]
    queueset: Option<String>,
    /// With damaged data, stay up and out of service until reset, instead of exiting with 3.
    #[arg(long)]
    await_repair: bool,
    /// Until the first `inorder apply`, tell applications to try again, not that no queue exists.
    #[arg(long)]
    await_apply: bool,
}

impl Sidecar {
    pub fn is_proxy(&self) -> bool {
        self.data_dir.is_none()
    }

    pub async fn run(self, mut stop: Stop) -> Result<Ending> {
        let Self {
            data_dir,
            proxy,
            ports,
            peer_listen,
            advertise,
            tls_dir,
            insecure,
            await_repair,
            await_apply,
            ..
        } = self;
        let queueset = self.queueset.unwrap_or_default();
        let Some(data_dir) = data_dir else {
            let Ports { listen, metrics_listen, .. } = ports;
            let options = ProxyOptions {
                members: proxy,
                listen,
                metrics_listen,
                tls_dir,
                insecure,
                queueset,
            };
            return run_proxy(options, stop.requested()).await.map(|()| Ending::Stopped);
        };
        let mode =
            Mode::Member { peer_listen, advertise, tls_dir, insecure, await_repair, await_apply };
        ports.run_replica((data_dir, self.volume_id), queueset, mode, stop).await
    }
}
