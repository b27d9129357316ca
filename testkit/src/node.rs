//! One process, which keeps its addresses and its directory across restarts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use inorder_client::Client;
use inorder_proto::v1;
use inorder_proto::v1::admin_service_client::AdminServiceClient;
use inorder_proto::v1::cluster_service_client::ClusterServiceClient;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::timeout;
use tonic::transport::Channel;

use crate::{Metrics, eventually, free_address, http_get, until, within};

/// A frozen process accepts connections and never answers.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// `inorder dev`, with this QueueSet file if any.
    Dev(Option<PathBuf>),
    Replica,
    /// A proxy of these peer addresses.
    Proxy(Vec<SocketAddr>),
}

/// How the process is started next time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Launch {
    pub binary: PathBuf,
    pub args: Vec<OsString>,
    pub env: BTreeMap<OsString, OsString>,
    pub advertise: Option<SocketAddr>,
    pub peer_listen: Option<SocketAddr>,
}

#[derive(Debug)]
pub struct Node {
    pub name: String,
    pub role: Role,
    /// The application and admin port.
    pub address: SocketAddr,
    pub peer_address: SocketAddr,
    pub metrics_address: SocketAddr,
    pub console_address: SocketAddr,
    pub data_dir: PathBuf,
    /// Standard output and error, of every start.
    pub log_path: PathBuf,
    launch: Mutex<Launch>,
    child: Mutex<Option<Child>>,
}

impl Node {
    pub(crate) fn new(name: String, role: Role, parent: &Path, launch: Launch) -> Self {
        Self {
            role,
            address: free_address(),
            peer_address: free_address(),
            metrics_address: free_address(),
            console_address: free_address(),
            data_dir: parent.join(&name),
            log_path: parent.join(format!("{name}.log")),
            name,
            launch: Mutex::new(launch),
            child: Mutex::new(None),
        }
    }

    /// Runs another `inorder` from the next start on.
    pub fn use_binary(&self, binary: impl Into<PathBuf>) {
        self.launch.lock().binary = binary.into();
    }

    /// Adds an argument from the next start on.
    pub fn add_arg(&self, arg: impl Into<OsString>) {
        self.launch.lock().args.push(arg.into());
    }

    /// Sets an environment variable from the next start on.
    pub fn set_env(&self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.launch.lock().env.insert(name.into(), value.into());
    }

    /// Has peers reach this replica through `address`, such as a relay's, from the next start on.
    pub fn advertise(&self, address: SocketAddr) {
        self.launch.lock().advertise = Some(address);
    }

    /// In place of `peer_address`, from the next start on.
    pub fn listen_for_peers_on(&self, address: SocketAddr) {
        self.launch.lock().peer_listen = Some(address);
    }

    pub fn advertised_address(&self) -> SocketAddr {
        self.launch.lock().advertise.unwrap_or(self.peer_address)
    }

    fn command(&self) -> Command {
        let launch = self.launch.lock();
        let mut command = Command::new(&launch.binary);
        command.arg(if matches!(self.role, Role::Dev(_)) { "dev" } else { "sidecar" });
        let mut addresses =
            vec![("--listen", self.address), ("--metrics-listen", self.metrics_address)];
        match &self.role {
            Role::Proxy(peers) => {
                let peers: Vec<_> = peers.iter().map(SocketAddr::to_string).collect();
                command.args(["--proxy", &peers.join(",")]);
            }
            Role::Dev(file) => {
                command.args(file.iter().flat_map(|file| [Path::new("-f"), file]));
            }
            Role::Replica => {
                addresses.push(("--peer-listen", launch.peer_listen.unwrap_or(self.peer_address)));
                addresses.extend(launch.advertise.map(|address| ("--advertise", address)));
            }
        }
        if !matches!(self.role, Role::Proxy(_)) {
            addresses.push(("--console-listen", self.console_address));
            command.arg("--data-dir").arg(&self.data_dir);
        }
        for (flag, address) in addresses {
            command.args([flag, &address.to_string()]);
        }
        command.args(&launch.args).envs(&launch.env);
        command
    }

    /// Starts the process and returns at once.
    pub fn spawn(&self) {
        assert!(!self.is_running(), "{} is running already", self.name);
        let log = File::options().create(true).append(true).open(&self.log_path).unwrap();
        let mut command = self.command();
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        *self.child.lock() = Some(child);
    }

    /// Starts the process and waits until its ports are open.
    pub async fn start(&self) {
        self.spawn();
        self.wait_for_probe("/livez").await;
    }

    /// Kills the process if it runs, and starts it again.
    pub async fn restart(&self) {
        self.kill();
        self.start().await;
    }

    /// Waits until a call would reach a leader.
    pub async fn wait_ready(&self) {
        self.wait_for_probe("/readyz").await;
    }

    async fn wait_for_probe(&self, path: &str) {
        until(&format!("{path} of {}", self.name), || async {
            assert!(self.is_running(), "{} has exited: {:?}", self.name, self.exit_status());
            self.probe(path).await
        })
        .await;
    }

    /// Whether the metrics port answers `path` with 200 now.
    pub async fn probe(&self, path: &str) -> bool {
        let response = timeout(PROBE_TIMEOUT, http_get(self.metrics_address, path)).await;
        matches!(response, Ok(Ok((200, _))))
    }

    /// The HTTP status of `path` on the metrics port, however slow the answer.
    pub async fn status_of(&self, path: &str) -> u16 {
        within(path, http_get(self.metrics_address, path)).await.unwrap().0
    }

    /// SIGKILL. The process is gone when this returns.
    pub fn kill(&self) {
        if let Some(child) = &mut *self.child.lock() {
            // Neither fails for a child of ours, even one that has exited.
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    /// SIGTERM, and how the process ended.
    pub async fn terminate(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait_exit().await
    }

    pub async fn wait_exit(&self) -> ExitStatus {
        eventually(&format!("{} to exit", self.name), || async { self.exit_status() }).await
    }

    /// SIGSTOP.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    /// SIGCONT.
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) {
        // While the mutex is held nobody reaps the child, so its pid cannot become another's.
        let mut child = self.child.lock();
        let running = child.as_mut().and_then(|it| it.try_wait().unwrap().is_none().then_some(it));
        let child = running.unwrap_or_else(|| panic!("{} is not running", self.name));
        kill_process(Pid::from_child(child), signal).unwrap();
    }

    /// Kills the process and deletes its data, as a lost volume does.
    pub fn wipe(&self) {
        self.kill();
        fs::remove_dir_all(&self.data_dir).unwrap();
    }

    pub fn pid(&self) -> Option<u32> {
        let mut child = self.child.lock();
        let child = child.as_mut()?;
        child.try_wait().unwrap().is_none().then(|| child.id())
    }

    pub fn is_running(&self) -> bool {
        self.pid().is_some()
    }

    /// How the last start ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().as_mut()?.try_wait().unwrap()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log_path).unwrap_or_default()).into_owned()
    }

    /// A client with a connection of its own.
    pub fn client(&self) -> Client {
        Client::new(&self.address.to_string()).unwrap()
    }

    pub fn admin(&self) -> AdminServiceClient<Channel> {
        AdminServiceClient::new(self.client().channel())
    }

    pub fn membership(&self) -> ClusterServiceClient<Channel> {
        ClusterServiceClient::new(self.client().channel())
    }

    /// The replica's own view, if it answers promptly.
    pub async fn member(&self) -> Option<v1::GetMemberResponse> {
        let mut membership = self.membership();
        let response = timeout(PROBE_TIMEOUT, membership.get_member(v1::GetMemberRequest {})).await;
        Some(response.ok()?.ok()?.into_inner())
    }

    pub async fn await_member(&self) -> v1::GetMemberResponse {
        eventually(&format!("{} to answer", self.name), || self.member()).await
    }

    pub async fn metrics(&self) -> Metrics {
        let response = within("/metrics", http_get(self.metrics_address, "/metrics")).await;
        let (status, text) = response.unwrap_or_else(|error| panic!("{}: {error}", self.name));
        assert_eq!(status, 200, "/metrics of {}: {text}", self.name);
        Metrics::parse(&text)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}
