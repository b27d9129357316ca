//! All that a member is given of the world. A process gives it the real thing, and the simulation stand-ins.

pub mod ambient;
pub(crate) mod blocking;
pub mod dial;
pub mod disk;
pub(crate) mod pace;
pub mod serving;
