//! The one source of chance in a run.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

#[derive(Clone)]
pub struct Dice(Arc<Mutex<SmallRng>>);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(SmallRng::seed_from_u64(seed).into()))
    }

    pub fn any(&self) -> u64 {
        self.0.lock().random()
    }

    pub fn below(&self, end: usize) -> usize {
        self.0.lock().random_range(0..end)
    }

    pub fn one_in(&self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn millis(&self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.0.lock().random_range(range))
    }

    pub fn pick<T: Copy>(&self, items: &[T]) -> Option<T> {
        items.choose(&mut *self.0.lock()).copied()
    }

    pub fn shuffled<T>(&self, mut items: Vec<T>) -> Vec<T> {
        items.shuffle(&mut *self.0.lock());
        items
    }
}
