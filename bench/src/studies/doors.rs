//! Single sends through each door, and push delivery to a handler that does nothing.

use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use futures::future::try_join_all;
use inorder_client::v1::queue_service_client::QueueServiceClient;
use inorder_client::v1::{Message, SendRequest};

use super::{Lab, W1, rests, start};
use crate::load::{CLIENTS, empties, flood_from_all};
use crate::report::Figures;
use crate::systems::QUEUE;
use crate::systems::clients::Style;
use crate::tally::Tally;

/// Calls at once. Over HTTP/1.1 each has a connection of its own.
const CALLS: usize = 64;
const PUSHED: u64 = 100_000;

#[derive(Clone, Copy)]
enum Door {
    Grpc,
    Http,
    Sqs,
}

pub async fn doors(lab: &Lab<'_>) -> Result<Figures> {
    Ok(vec![
        ("single_sends_grpc".into(), sends(lab, Door::Grpc).await?),
        ("single_sends_http".into(), sends(lab, Door::Http).await?),
        ("single_sends_sqs".into(), sends(lab, Door::Sqs).await?),
        ("pushes".into(), pushes(lab).await?),
    ])
}

async fn sends(lab: &Lab<'_>, door: Door) -> Result<f64> {
    let (system, leader) = start(lab.builder(), W1, Style::Stock).await?;
    let node = system.cluster.node(leader);
    let text = "x".repeat(Tally::new().payload_bytes);
    let json = Bytes::from(serde_json::json!({"QueueUrl": QUEUE, "MessageBody": text}).to_string());
    let (body, path) = (Bytes::from(text), format!("/v1/queues/{QUEUE}/messages"));
    let clients = [(); CLIENTS].map(|()| (node.client().channel(), node.doors()));
    let send_for = async |time: Duration| {
        let began = Instant::now();
        let callers = clients.iter().cycle().take(CALLS).map(|(channel, doors)| {
            let (mut grpc, doors) = (QueueServiceClient::new(channel.clone()), doors.clone());
            let (body, json, path) = (body.clone(), json.clone(), path.clone());
            tokio::spawn(async move {
                let mut sent = 0;
                while began.elapsed() < time {
                    match door {
                        Door::Grpc => {
                            let messages =
                                vec![Message { body: body.clone(), ..Default::default() }];
                            grpc.send(SendRequest {
                                queue: QUEUE.into(),
                                messages,
                                ..Default::default()
                            })
                            .await?;
                        }
                        Door::Http => drop(doors.post(&path, &[], body.clone()).await?),
                        Door::Sqs => drop(doors.sqs("SendMessage", json.clone()).await?),
                    }
                    sent += 1;
                }
                anyhow::Ok(sent)
            })
        });
        let sent: u64 = try_join_all(callers).await?.into_iter().sum::<Result<_>>()?;
        anyhow::Ok(sent as f64 / began.elapsed().as_secs_f64())
    };
    send_for(lab.plan.warm_up).await?;
    send_for(lab.plan.measure).await
}

async fn pushes(lab: &Lab<'_>) -> Result<f64> {
    let (system, leader) = start(lab.builder(), W1, Style::Plain).await?;
    let tally = Tally::new();
    flood_from_all(&system, leader, &tally, || tally.sent() < PUSHED).await?;
    rests(&system.cluster).await?;
    let (began, counted) = (Instant::now(), tally.clone());
    let node = system.cluster.node(leader);
    let _pusher =
        system.cluster.push(&node, QUEUE, CALLS, move |_, body| counted.arrive(&body)).await?;
    empties(&system, leader, &tally).await?;
    Ok(tally.sent() as f64 / began.elapsed().as_secs_f64())
}
