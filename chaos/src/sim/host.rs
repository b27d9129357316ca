//! A machine that runs one sidecar, and starts it again whenever it may.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use inorder_proto::internal::v1::Identity;
use inorder_sidecar::seam::dial::Channel;
use inorder_sidecar::{DataDir, Member, Metrics, Proxy, Settings};
use parking_lot::Mutex;
use tokio::time::sleep;
use tonic::Status;

use super::drive::Drive;
use super::journal;
use super::network::{Interface, Processes, address};
use super::process::{Process, Surroundings};
use super::stores::Mounted;
use super::weather::Condition::{Down, Frozen};

pub enum Role {
    Member {
        volume_bytes: u64,
    },
    /// It is told of so many hosts.
    Proxy {
        seeds: usize,
    },
}

pub struct Host {
    pub around: Surroundings,
    pub role: Role,
    pub processes: Processes,
    pub drive: Arc<Mutex<Drive>>,
    /// The highest that its next process supports.
    pub engine_version: AtomicU32,
}

impl Host {
    pub fn process(&self) -> Option<Arc<Process>> {
        self.processes.lock()[self.around.host].clone()
    }

    pub fn identity(&self) -> Identity {
        self.drive.lock().identity.clone().unwrap_or_default()
    }

    pub fn kill(&self) {
        if let Some(process) = self.process() {
            process.tasks.kill();
            let _services = process.services.lock().take();
        }
    }

    /// For a client on this host.
    pub fn channel(self: &Arc<Self>) -> Channel {
        let host = self.clone();
        Channel::new(move |request| {
            let process = host.process();
            Box::pin(async {
                let process = process.ok_or(Status::unavailable("it is off"))?;
                Ok(process.serve(request).await?.map(|body| process.write_out(body)))
            })
        })
    }

    pub async fn keep_running(self: Arc<Self>) {
        let Surroundings { host, weather, dice, .. } = &self.around;
        loop {
            weather.until_none_of(&[Down(*host)]).await;
            self.drive.lock().reopen(dice);
            let process = Process::new(self.around.clone());
            self.processes.lock()[*host] = Some(process.clone());
            let (this, own) = (self.clone(), process.clone());
            process.ambient.spawn(async move {
                if let Err(error) = this.run(&own).await {
                    journal::trouble(format_args!("host{} ended: {error:#}", own.host()));
                }
                own.tasks.kill();
            });
            let obey = async {
                loop {
                    weather.until_any_of(&[Frozen(*host)]).await;
                    process.tasks.freeze();
                    weather.until_none_of(&[Frozen(*host)]).await;
                    process.tasks.thaw();
                }
            };
            process.tasks.ended.run_until_cancelled(obey).await;
            self.kill();
            sleep(dice.millis(10..200)).await;
        }
    }

    async fn run(&self, process: &Arc<Process>) -> anyhow::Result<()> {
        let network = Arc::new(Interface { own: process.clone(), all: self.processes.clone() });
        let (metrics, consumer) = (Arc::new(Metrics::new()?), format!("host{}", process.host()));
        let total_bytes = match self.role {
            Role::Member { volume_bytes } => volume_bytes,
            Role::Proxy { seeds } => {
                let proxy = Proxy::start(
                    (0..seeds).map(address).collect(),
                    network,
                    metrics,
                    consumer,
                    Default::default(),
                );
                *process.services.lock() = Some(proxy.api.services.prepare());
                process.terminated.cancelled().await;
                return Ok(());
            }
        };
        let disk = Mounted { drive: self.drive.clone(), total_bytes, user: process.tasks.clone() };
        let settings = Settings {
            address: address(process.host()),
            engine_version: self.engine_version.load(Ordering::Relaxed),
            await_apply: true,
            consumer,
        };
        let dir = Arc::new(DataDir::on(Arc::new(disk))?);
        let member = Member::start(dir, network, metrics, settings).await?;
        *process.services.lock() = Some(member.peer_services.clone().prepare());
        tokio::select! {
            ending = member.ending() => return ending,
            () = process.terminated.cancelled() => {}
        }
        member.stop(sleep(self.around.dice.millis(0..50))).await;
        Ok(())
    }
}
