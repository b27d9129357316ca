//! The operator's own metrics.

use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry};

pub struct Metrics {
    pub registry: Registry,
    pub is_leader: IntGauge,
    pub queuesets: IntGauge,
    pub crowded: IntGaugeVec,
    pub reconciles: IntCounterVec,
    pub reconcile_seconds: Histogram,
    pub writes: IntCounterVec,
    pub injections: IntCounterVec,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("inorder_operator".into()), None)?;
        let gauge = |name, help| register(&registry, IntGauge::new(name, help)?);
        let counter = |name, help, results: &[&str]| {
            let counter = IntCounterVec::new(Opts::new(name, help), &["result"])?;
            for result in results {
                counter.with_label_values(&[result]);
            }
            register(&registry, counter)
        };
        let seconds = HistogramOpts::new("reconcile_seconds", "How long a pass takes.");
        let crowded =
            Opts::new("majority_on_one_node", "1 if most of several replicas share a node.");
        Ok(Self {
            is_leader: gauge("is_leader", "1 while this pod holds the lease.")?,
            queuesets: gauge("queuesets", "QueueSets that this pod reconciles.")?,
            crowded: register(
                &registry,
                IntGaugeVec::new(crowded, &["queueset_namespace", "queueset"])?,
            )?,
            reconciles: counter("reconciles_total", "Passes over a QueueSet.", &["ok", "error"])?,
            reconcile_seconds: register(&registry, Histogram::with_opts(seconds)?)?,
            writes: counter(
                "writes_total",
                "Changes asked of the API server or of replicas.",
                &["ok", "error"],
            )?,
            injections: counter(
                "injections_total",
                "Pods that the webhook saw.",
                &["injected", "skipped", "refused"],
            )?,
            registry,
        })
    }
}

fn register<C: Collector + Clone + 'static>(registry: &Registry, c: C) -> prometheus::Result<C> {
    registry.register(Box::new(c.clone())).map(|()| c)
}

/// Counts an outcome under `result="ok"` or `result="error"`.
pub fn count(counter: &IntCounterVec, is_ok: bool) {
    counter.with_label_values(&[if is_ok { "ok" } else { "error" }]).inc();
}
