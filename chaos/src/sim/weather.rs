//! The faults that are in force. Any number may overlap, and each ends by itself.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

/// Hosts are known by their numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    /// Its process is not started again.
    Down(usize),
    /// It sends nothing, not even a refusal.
    Dark(usize),
    Frozen(usize),
    /// Its connections break.
    Resetting(usize),
    /// From one to the other.
    Cut(usize, usize),
    SlowLink(usize, usize, Duration),
    SlowDisk(usize, Duration),
    /// Something else takes this many bytes of its volume.
    Filled(usize, u64),
    /// Its wall clock is off by this many seconds.
    Skewed(usize, i64),
}

#[derive(Clone, Default)]
pub struct Weather(Arc<watch::Sender<Vec<Condition>>>);

/// Its conditions hold until it is dropped.
#[must_use]
pub struct Spell(Weather, Vec<Condition>);

impl Weather {
    pub fn impose(&self, conditions: impl IntoIterator<Item = Condition>) -> Spell {
        let conditions: Vec<_> = conditions.into_iter().collect();
        tracing::debug!(?conditions, "begins");
        self.0.send_modify(|all| all.extend(&conditions));
        Spell(self.clone(), conditions)
    }

    /// The greatest that `measure` finds.
    pub fn worst<T: Ord + Default>(&self, measure: impl Fn(Condition) -> Option<T>) -> T {
        self.0.borrow().iter().copied().filter_map(measure).max().unwrap_or_default()
    }

    pub async fn until_none_of(&self, conditions: &[Condition]) {
        self.until(|all| !all.iter().any(|it| conditions.contains(it))).await;
    }

    pub async fn until_any_of(&self, conditions: &[Condition]) {
        self.until(|all| all.iter().any(|it| conditions.contains(it))).await;
    }

    async fn until(&self, holds: impl Fn(&Vec<Condition>) -> bool) {
        if !holds(&self.0.borrow()) {
            _ = self.0.subscribe().wait_for(holds).await;
        }
    }
}

impl Drop for Spell {
    fn drop(&mut self) {
        let Self(weather, conditions) = self;
        tracing::debug!(?conditions, "ends");
        weather.0.send_modify(|all| {
            for condition in conditions {
                all.remove(all.iter().position(|it| it == condition).expect("it was imposed"));
            }
        });
    }
}
