//! Running the real binary.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Output, Stdio};

use inorder_testkit::{Cluster, Node, queueset, until, within};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

pub const BINARY: &str = env!("CARGO_BIN_EXE_inorder");

/// A cluster, and commands that are aimed at its first replica and run in its directory.
pub struct Site(pub Cluster);

impl Deref for Site {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

impl Site {
    pub async fn dev(spec: &str) -> Self {
        Self(Cluster::builder(BINARY).queueset(queueset(spec)).dev().await)
    }

    pub async fn of(replicas: usize, spec: &str) -> Self {
        Self(Cluster::builder(BINARY).replicas(replicas).queueset(queueset(spec)).start().await)
    }

    pub fn inorder(&self, line: &str) -> Run {
        self.through(&self.node(0), line)
    }

    pub fn through(&self, node: &Node, line: &str) -> Run {
        let mut run = inorder(line);
        run.command.env("INORDER_ADDR", node.address.to_string()).current_dir(self.dir());
        run
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.file(name)).unwrap_or_default()
    }

    pub async fn await_file(&self, name: &str) {
        until(name, async || self.file(name).exists()).await;
    }

    /// The id of the message that `inorder send ARGUMENTS` stores.
    pub async fn send(&self, arguments: &str) -> u64 {
        self.inorder(&format!("send {arguments}")).ok().await.trim().parse().unwrap()
    }

    pub async fn count(&self, queue: &str) -> inorder_proto::v1::CountResponse {
        self.client().count(queue).await.unwrap()
    }

    /// Rejects as many messages as are ready, up to `count`.
    pub async fn reject(&self, queue: &str, count: u32, error: &str) {
        let client = self.client();
        let deliveries = client.receive(queue, count, Default::default()).await.unwrap();
        client.settle_all(deliveries.iter().map(|it| it.reject(error))).await.unwrap();
    }

    /// Locks the next message.
    pub async fn hold(&self, queue: &str) -> inorder_client::Delivery {
        self.client().receive(queue, 1, inorder_testkit::PATIENCE).await.unwrap().remove(0)
    }

    /// Every body in the queue, as `peek` orders them.
    pub async fn bodies(&self, queue: &str) -> Vec<String> {
        column(&self.inorder(&format!("peek {queue} --all")).json().await["messages"], "body")
    }
}

/// One field of each object of a JSON list, as text.
pub fn column(list: &Value, field: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    list.as_array().unwrap().iter().map(|object| text(&object[field])).collect()
}

/// The cells of the table's row that starts with `first`.
pub fn row<'a>(table: &'a str, first: &str) -> Vec<&'a str> {
    let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.find(|row| row.first() == Some(&first))
        .unwrap_or_else(|| panic!("no {first} in:\n{table}"))
}

pub fn numbered_lines(count: usize) -> String {
    (1..=count).map(|number| format!("{number}\n")).collect()
}

#[track_caller]
pub fn assert_says(text: &str, phrase: &str) {
    assert!(text.contains(phrase), "expected {phrase:?} in:\n{text}");
}

/// `line` is split as a shell would split it. The command is aimed at a port where nothing listens.
pub fn inorder(line: &str) -> Run {
    let mut command = Command::new(BINARY);
    command.args(shlex::split(line).unwrap()).kill_on_drop(true);
    command.env("INORDER_ADDR", inorder_testkit::free_address().to_string());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Run { command, input: Vec::new() }
}

#[must_use]
pub struct Run {
    pub command: Command,
    input: Vec<u8>,
}

pub struct Ended {
    pub code: Option<i32>,
    pub bytes: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    pub async fn of(child: Child) -> Self {
        let Output { status, stdout, stderr } =
            within("a command to end", child.wait_with_output()).await.unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: status.code(), stdout: text(&stdout), stderr: text(&stderr), bytes: stdout }
    }

    #[track_caller]
    pub fn with(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout: {:.2000}\nstderr: {}", self.stdout, self.stderr);
        self
    }
}

impl Run {
    pub fn input(self, input: impl AsRef<[u8]>) -> Self {
        Self { input: input.as_ref().to_vec(), ..self }
    }

    pub fn by(mut self, user: &str) -> Self {
        self.command.env("USER", user);
        self
    }

    /// Standard output is a pipe whose reader has gone.
    pub fn into_closed_pipe(mut self) -> Self {
        // Unlike closing a pipe, a shutdown also holds for copies that other tests' children inherit.
        let (writer, reader) = std::os::unix::net::UnixStream::pair().unwrap();
        reader.shutdown(std::net::Shutdown::Both).unwrap();
        self.command.stdout(std::os::fd::OwnedFd::from(writer));
        self
    }

    pub fn spawn(mut self) -> Child {
        self.command.spawn().unwrap()
    }

    pub async fn end(mut self) -> Ended {
        let mut child = self.command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        // A command may rightly stop before it has read everything.
        let feed = async move { drop(stdin.write_all(&self.input).await) };
        tokio::join!(feed, Ended::of(child)).1
    }

    /// Its standard output.
    pub async fn ok(self) -> String {
        self.end().await.with(0).stdout
    }

    pub async fn json(mut self) -> Value {
        self.command.args(["-o", "json"]);
        serde_json::from_str(&self.ok().await).unwrap()
    }

    /// Its standard error.
    pub async fn fails(self, code: i32) -> String {
        self.end().await.with(code).stderr
    }

    /// Runs it on a pseudo-terminal, through util-linux's `script`.
    pub fn on_terminal(self) -> Terminal {
        let inner = self.command.as_std();
        let words = [inner.get_program()].into_iter().chain(inner.get_args());
        let line = shlex::try_join(words.map(|word| word.to_str().unwrap())).unwrap();
        let mut script = Command::new("script");
        script.args(["--quiet", "--return", "--command", &format!("exec {line}"), "/dev/null"]);
        script.envs(inner.get_envs().map(|(name, value)| (name, value.unwrap())));
        script.current_dir(inner.get_current_dir().unwrap()).env("SHELL", "/bin/sh");
        let child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn();
        Terminal {
            child: child.expect("the tests need `script`, of util-linux"),
            screen: Vec::new(),
        }
    }
}

pub struct Terminal {
    child: Child,
    screen: Vec<u8>,
}

impl Terminal {
    /// What is shown from now until `phrase`.
    pub async fn await_text(&mut self, phrase: &str) -> String {
        let start = self.screen.len();
        while !self.screen[start..].ends_with(phrase.as_bytes()) {
            let byte = within(phrase, self.child.stdout.as_mut().unwrap().read_u8()).await;
            let shown = || String::from_utf8_lossy(&self.screen).into_owned();
            self.screen.push(byte.unwrap_or_else(|_| panic!("no {phrase:?} in: {}", shown())));
        }
        String::from_utf8_lossy(&self.screen[start..]).into_owned()
    }

    pub async fn type_in(&mut self, keys: &str) {
        self.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).await.unwrap();
    }

    /// All that was shown, with plain line breaks.
    pub async fn ends_with(mut self, code: i32) -> String {
        let _keyboard = self.child.stdin.take();
        self.screen.extend(Ended::of(self.child).await.with(code).bytes);
        String::from_utf8_lossy(&self.screen).replace("\r\n", "\n")
    }
}
