//! The publishers and consumers of inorder's API.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use bytes::Bytes;
use futures::{FutureExt, TryFutureExt};
use inorder_client::{Client, Job, Message, Producer};
use tonic::async_trait;

use super::{Confirmation, Consumer, Publisher, QUEUE, Shape, consumer, stock};
use crate::load::{CLIENTS, WINDOW, window};
use crate::tally::Tally;

/// How clients use the queue. The comparison has only the first two.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    /// The generated gRPC client, with one message in each call.
    Stock,
    /// A PerKey queue. Each publisher takes turns over its own share of this many keys.
    Keyed(usize),
    /// The same, with each key a group.
    Grouped(usize),
}

pub struct Clients {
    pub shape: Shape,
    style: Style,
    publishers: AtomicUsize,
}

impl Clients {
    pub fn new(shape: Shape, style: Style) -> Self {
        Self { shape, style, publishers: AtomicUsize::new(0) }
    }

    pub fn publisher(&self, client: Client) -> Box<dyn Publisher> {
        match (self.shape, self.style) {
            (_, Style::Stock) => Box::new(stock::Sender::new(client.channel())),
            (_, Style::Keyed(keys) | Style::Grouped(keys)) => Box::new(Keyed {
                producer: client.producer(QUEUE),
                share: self.publishers.fetch_add(1, Ordering::Relaxed) % CLIENTS,
                keys: keys / CLIENTS,
                sent: 0,
            }),
            (Shape::Concurrent { .. }, _) => Box::new(client.unordered_producer(QUEUE)),
            _ => Box::new(client.producer(QUEUE)),
        }
    }

    pub fn consume(&self, client: Client, tally: Tally) -> Consumer {
        let window = window(&tally);
        if self.style == Style::Stock {
            return consumer(stock::consume(client.channel(), tally));
        }
        let worker = client.worker(QUEUE).handler(move |job: Job| {
            tally.arrive_with_key(job.key(), job.body());
            async { Ok(()) }
        });
        let worker = match self.shape {
            // However many they are, they hold no more together than those of W1.
            Shape::Concurrent { consumers } => {
                worker.concurrency(window * CLIENTS / consumers.max(CLIENTS))
            }
            Shape::OneInFlight => worker,
            Shape::Runs => worker.max_per_key(WINDOW as u32),
        };
        consumer(worker.run_until(std::future::pending::<()>()).err_into())
    }
}

#[async_trait]
impl Publisher for Producer {
    async fn publish(&mut self, payload: Bytes) -> Result<Confirmation> {
        Ok(self.send(payload).map_ok(drop).err_into().boxed())
    }
}

struct Keyed {
    producer: Producer,
    share: usize,
    keys: usize,
    sent: usize,
}

#[async_trait]
impl Publisher for Keyed {
    async fn publish(&mut self, payload: Bytes) -> Result<Confirmation> {
        self.sent += 1;
        let key = format!("key-{}-{}", self.share, self.sent % self.keys);
        Ok(self
            .producer
            .send(Message::new(payload).property("tenant", key))
            .map_ok(drop)
            .err_into()
            .boxed())
    }
}
