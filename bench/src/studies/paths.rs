//! The comparison's workloads, with something else between the client and the disk.

use std::time::Duration;

use anyhow::Result;

use super::{Lab, W1, start};
use crate::report::Figures;
use crate::systems::clients::Style;
use crate::systems::inorder::Inorder;
use crate::tally::Tally;
use crate::workloads::{Workload, flow};

pub async fn paths(lab: &Lab<'_>) -> Result<Figures> {
    let on_leader = lab.flow(W1, Style::Plain, Tally::new()).await?;
    let stock = lab.flow(W1, Style::Stock, Tally::new()).await?;
    let on_follower = {
        let (system, leader) = start(lab.builder(), W1, Style::Plain).await?;
        flow(&system, (leader + 1) % 3, &lab.plan, W1, Tally::new()).await?
    };
    let (system, _) = start(lab.builder().secured(), W1, Style::Plain).await?;
    system.cluster.add_proxy().await.wait_ready().await;
    let on_proxy = flow(&system, 3, &lab.plan, W1, Tally::new()).await?;
    Ok(vec![
        ("throughput_leader".into(), on_leader.rate),
        ("throughput_follower".into(), on_follower.rate),
        ("throughput_proxy_mtls".into(), on_proxy.rate),
        ("throughput_stock_client".into(), stock.rate),
    ])
}

pub async fn slow_disk(lab: &Lab<'_>) -> Result<Figures> {
    let mut figures = Figures::new();
    for workload in
        [Workload::Throughput, Workload::Latency, Workload::Ordered, Workload::OrderedRuns]
    {
        let system = Inorder::new(lab.builder(), workload.shape(), Style::Plain);
        system.cluster.slow_disks(Duration::from_millis(2));
        let taken = workload.run(&system, &lab.plan).await?.into_iter();
        let taken = taken.filter(|(name, _)| !name.ends_with("_per_message"));
        figures.extend(taken.map(|(name, value)| (format!("slow_disk_{name}"), value)));
    }
    Ok(figures)
}
