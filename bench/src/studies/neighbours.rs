//! How long a send to a quiet queue takes while another queue does something huge.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use inorder_client::{Client, Delivery, Message};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{Lab, W1, start};
use crate::load::WINDOW;
use crate::report::Figures;
use crate::systems::QUEUE;
use crate::systems::clients::Style;

const SUBSCRIPTIONS: u64 = 10_000;

pub async fn neighbours(lab: &Lab<'_>) -> Result<Figures> {
    let count = lab.plan.backlog;
    let mut figures = Figures::new();
    let (system, leader) = start(lab.builder(), W1, Style::Plain).await?;
    let client = system.client(leader);
    // Far enough ahead for all to be sent first.
    let due = SystemTime::now() + Duration::from_micros(count * 25);
    send(&client, count, |_| Message::new("").deliver_time(due)).await?;
    sleep(due.duration_since(SystemTime::now())?).await;
    let all_ready = async {
        while client.count(QUEUE).await?.ready < count {
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    };
    figures.extend(beside(lab, "timers", system.client(leader), all_ready).await?);
    drop(system);

    let (system, leader) = start(lab.builder(), W1, Style::Keyed(0)).await?;
    let client = system.client(leader);
    let fill_and_drain = async {
        send(&client, count, |number| Message::new("").key(format!("key-{number}"))).await?;
        for _ in 0..count / 250 {
            let deliveries = client.receive(QUEUE, 250, Duration::ZERO).await?;
            client.settle_all(deliveries.iter().map(Delivery::complete)).await?;
        }
        Ok(())
    };
    figures.extend(beside(lab, "keys", system.client(leader), fill_and_drain).await?);

    let fan_out = async {
        let subscribe = async |number| {
            client.subscribe(&format!("s{number}"), [("type", "news")]).await.map(drop)
        };
        stream::iter(0..SUBSCRIPTIONS).map(subscribe).buffered(64).try_collect::<()>().await?;
        for _ in 0..20 {
            let receipts = client.publish(Message::new("").property("type", "news")).await?;
            ensure!(receipts.len() as u64 == SUBSCRIPTIONS, "a subscription missed a notification");
        }
        Ok(())
    };
    figures.extend(beside(lab, "subscriptions", system.client(leader), fan_out).await?);
    Ok(figures)
}

async fn send(client: &Client, count: u64, message: impl Fn(u64) -> Message) -> Result<()> {
    let producer = client.unordered_producer(QUEUE);
    let sends = stream::iter(0..count).map(|number| producer.send(message(number)).map_ok(drop));
    Ok(sends.buffered(4 * WINDOW).try_collect().await?)
}

/// The longest that the disk takes to store a page for a program that does nothing else.
fn longest_fsync(dir: &Path, is_over: &CancellationToken) -> io::Result<Duration> {
    let (file, mut longest) = (tempfile::tempfile_in(dir)?, Duration::ZERO);
    while !is_over.is_cancelled() {
        let began = Instant::now();
        file.write_all_at(&[1; 4096], 0)?;
        file.sync_data()?;
        longest = longest.max(began.elapsed());
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(longest)
}

/// Times one send after another for as long as `work` takes, and the disk beside them.
async fn beside(
    lab: &Lab<'_>,
    what: &str,
    client: Client,
    work: impl Future<Output = Result<()>>,
) -> Result<Figures> {
    let mut times = Vec::new();
    let probe = async {
        loop {
            let began = Instant::now();
            client.send("other", "probe").await?;
            times.push(began.elapsed().as_secs_f64() * 1000.0);
        }
    };
    let (dir, is_over) = (lab.dir.to_owned(), CancellationToken::new());
    let ends_disk_probe = is_over.clone().drop_guard();
    let fsync = tokio::task::spawn_blocking(move || longest_fsync(&dir, &is_over));
    let ended: Result<()> = tokio::select! {
        ended = work => ended,
        failed = probe => failed,
    };
    drop(ends_disk_probe);
    ended?;
    times.sort_by(f64::total_cmp);
    Ok(vec![
        (format!("beside_{what}_p50_ms"), times[times.len() / 2]),
        (format!("beside_{what}_max_ms"), times[times.len() - 1]),
        (format!("beside_{what}_fsync_max_ms"), fsync.await??.as_secs_f64() * 1000.0),
    ])
}
