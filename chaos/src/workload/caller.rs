//! One client's calls: made, timed, and written into the history.
//!
//! Half of them have no request id and are tried once, so that only the sidecar's own retry stands
//! between a failover and a duplicate. The rest have one, and are repeated through other sidecars.

use std::sync::Arc;
use std::time::Duration;

use inorder_client::streams::Streams;
use inorder_proto::reason_of;
use inorder_proto::v1::{PublishResult, Receipt};
use inorder_sidecar::seam::dial::Channel;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::{sleep, timeout};
use tonic::{Code, Status};

use super::Shared;
use crate::history::{Call, Outcome};
use crate::rpc::{self, Rpc};

/// With one more try, well inside the two minutes for which a request id is remembered.
const RETRY_WINDOW: Duration = Duration::from_secs(45);
const INSISTENCE: Duration = Duration::from_secs(100);
const ERROR_PAUSE: Duration = Duration::from_millis(30);

pub struct Caller {
    pub shared: Arc<Shared>,
    pub rng: StdRng,
    /// Its number among those that keep to one sidecar.
    client: Option<usize>,
    home: usize,
    /// By node. Every second client has them, as the Rust client does, and the others make unary calls.
    streams: Option<Vec<Streams<Channel>>>,
}

impl Caller {
    /// With no `home`, it roams.
    pub fn new(shared: Arc<Shared>, home: Option<usize>, seed: u64) -> Self {
        let client = home.map(|home| shared.add_client(home));
        let streams = shared.channels.iter().cloned().map(Streams::over);
        let streams = seed.is_multiple_of(2).then(|| streams.collect());
        Self { shared, rng: StdRng::seed_from_u64(seed), client, home: home.unwrap_or(0), streams }
    }

    fn roam(&mut self) {
        if self.client.is_none() {
            self.home = self.rng.random_range(0..self.shared.channels.len());
        }
    }

    async fn try_at<R: Rpc>(&self, node: usize, request: R) -> Result<R::Response, Status> {
        let node = node % self.shared.channels.len();
        let call = async {
            if let Some(streams) = &self.streams
                && let Some(response) = streams[node].call(&request).await?
            {
                return Ok(response);
            }
            rpc::call(&self.shared.channels[node], request).await
        };
        let answer = timeout(self.shared.load.patience, call).await;
        answer.unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer")))
    }

    /// Repeats a call that is no part of the history, until it has an answer that a repeat would not change.
    pub async fn insist<R: Rpc>(&mut self, mut request: R) -> Result<R::Response, Status> {
        if let Some(id) = request.request_id_mut() {
            *id = format!("{:x}", self.rng.random::<u64>());
        }
        let give_up = self.shared.now() + INSISTENCE;
        loop {
            self.roam();
            // A proxy denies an administrator's calls.
            let may_pass = |it: &Status| {
                is_inconclusive(it)
                    || matches!(it.code(), Code::ResourceExhausted | Code::PermissionDenied)
            };
            match self.try_at(self.home, request.clone()).await {
                Err(status) if may_pass(&status) && self.shared.now() < give_up => {
                    sleep(ERROR_PAUSE).await
                }
                answer => return answer,
            }
        }
    }

    /// Enters a call in the history before it is made, so that even one that never ends is there.
    pub fn begin(&mut self, call: Call) -> u32 {
        self.roam();
        let start = self.shared.now();
        let calls = &mut self.shared.history.lock().calls;
        calls.push(Call { sidecar: self.home, start, end: start, ..call });
        calls.len() as u32 - 1
    }

    /// Makes the call that `begin` numbered. `read` adds the answer's contents to the history.
    pub async fn make<R: Rpc>(
        &mut self,
        number: u32,
        mut request: R,
        read: impl FnOnce(&R::Response, &mut Call),
    ) -> Result<R::Response, Outcome> {
        let repeatable = self.shared.load.repeats && self.rng.random_bool(0.5);
        if let Some(id) = request.request_id_mut().filter(|_| repeatable) {
            *id = format!("call-{number}");
        }
        let began = self.shared.now();
        let mut errors = 0;
        let result = loop {
            match self.try_at(self.home + errors, request.clone()).await {
                Err(status) if is_inconclusive(&status) => errors += 1,
                result => break Some(result),
            }
            sleep(ERROR_PAUSE).await;
            if !repeatable || self.shared.now() > began + RETRY_WINDOW {
                break None;
            }
        };
        let end = self.shared.now();
        if let Some(client) = self.client.filter(|_| errors == 0) {
            self.shared.note_served(client, began);
        }
        let mut history = self.shared.history.lock();
        let call = &mut history.calls[number as usize];
        (call.end, call.errors) = (end, errors as u32);
        match result {
            Some(Ok(response)) => {
                call.outcome = Outcome::Acknowledged;
                read(&response, call);
                return Ok(response);
            }
            Some(Err(status)) => self.note_refusal(&status, call),
            None => {}
        }
        Err(call.outcome)
    }

    fn note_refusal(&self, status: &Status, call: &mut Call) {
        match status.code() {
            // A lost lock stays lost, so no earlier try can succeed later.
            Code::Aborted => {
                call.outcome = Outcome::Refused;
                call.settled.iter_mut().for_each(|settled| settled.lost = true);
            }
            Code::ResourceExhausted if call.errors == 0 => call.outcome = Outcome::Refused,
            Code::ResourceExhausted => {}
            _ => self.shared.note_surprise(format!("a client was refused: {status}")),
        }
    }

    /// Sleeps for one tick on average.
    pub async fn think(&mut self) {
        sleep(self.shared.load.tick.mul_f64(self.rng.random_range(0.0..2.0))).await;
    }
}

pub fn is_inconclusive(status: &Status) -> bool {
    status.code() == Code::Unavailable || reason_of(status).is_none()
}

pub fn ids_of<'a>(receipts: &'a [Receipt], published: &'a [PublishResult]) -> Vec<u64> {
    let copies = published.iter().flat_map(|result| &result.receipts);
    receipts.iter().chain(copies).map(|receipt| receipt.id).collect()
}
