//! Faults that chance would seldom line up, each with what the group must still do meanwhile. One
//! begins on a whole group, with no other in force.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use inorder_proto::v1::{
    CountRequest, GetClusterRequest, MemberState, RecoverRequest, SetPausedRequest,
    TransferLeadershipRequest,
};
use tokio::time::{Instant, sleep};

use super::faults::cut_between;
use super::host::Role;
use super::journal;
use super::weather::Condition::*;
use super::world::{World, within};
use crate::rpc::Rpc;
use crate::workload::Workload;

pub const REMOVED_WITHOUT_STATE: &str = "a member that had discarded its state was removed";
/// By then Raft's clock has forgotten the slow disks and links of earlier faults.
const PACE_RECOVERY: Duration = Duration::from_secs(10);

/// For a handover, or the loss of a follower.
const PAUSE_MAX: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Scene {
    KillLeaderOnSlowDisks,
    CutFollowerFromLeader,
    LoseLeaderAsFollowerReturns,
    HandBackToDeafenedLeader,
    RelyOnReturnedMember,
    RollBackWhileLagging,
    RecoverAndReturn,
    RemoveWhileMakingRoom,
}

impl World {
    pub async fn play(&self, scene: Scene, workload: &Workload) -> Result<()> {
        if let Scene::LoseLeaderAsFollowerReturns
        | Scene::HandBackToDeafenedLeader
        | Scene::RelyOnReturnedMember = scene
        {
            self.settle().await?;
            sleep(PACE_RECOVERY).await;
        }
        let leader = self.settle().await?;
        let mut followers = self.dice.shuffled(self.wanted());
        followers.retain(|host| *host != leader);
        match scene {
            Scene::KillLeaderOnSlowDisks => {
                let delay = self.dice.millis(400..700);
                let _slow =
                    self.weather.impose(self.wanted().into_iter().map(|it| SlowDisk(it, delay)));
                sleep(8 * delay).await;
                let _dead = self.weather.impose(self.cut_power(&[leader]));
                self.is_served(followers[0], 30).await
            }
            Scene::CutFollowerFromLeader => {
                let _cut = self.weather.impose(cut_between(leader, followers[0]));
                self.is_served(followers[0], 10).await
            }
            Scene::LoseLeaderAsFollowerReturns => {
                self.lose_leader_as_follower_returns(leader, followers[0]).await
            }
            Scene::HandBackToDeafenedLeader => {
                self.hand_back_to_deafened_leader(leader, &followers).await
            }
            Scene::RelyOnReturnedMember => self.rely_on_returned_member().await,
            Scene::RollBackWhileLagging => self.roll_back_while_lagging(leader, &followers).await,
            Scene::RecoverAndReturn => self.recover_and_return(workload).await,
            Scene::RemoveWhileMakingRoom => self.remove_while_making_room(followers[0]).await,
        }
    }

    async fn is_served(&self, host: usize, seconds: u64) -> Result<()> {
        let count = async || self.ask(host, CountRequest { queue: "orders".into() }).await.ok();
        within(seconds, &format!("host{host} to serve"), count).await.map(drop)
    }

    async fn answers_promptly(&self, host: usize, request: impl Rpc) -> Result<()> {
        let began = Instant::now();
        self.ask(host, request).await?;
        let took = began.elapsed();
        ensure!(took < PAUSE_MAX, "a call through host{host} took {took:?}");
        Ok(())
    }

    /// The follower's calls for votes are answered late, which says nothing of how slow its links are.
    async fn lose_leader_as_follower_returns(&self, leader: usize, follower: usize) -> Result<()> {
        let others = self.wanted().into_iter().filter(|it| *it != follower);
        let cut = self.weather.impose(others.flat_map(|it| cut_between(follower, it)));
        sleep(self.dice.millis(2000..2900)).await;
        drop(cut);
        sleep(self.dice.millis(0..200)).await;
        let _dead = self.weather.impose(self.cut_power(&[leader]));
        self.is_served(follower, 3).await
    }

    /// The connections on which it led stay stalled for a while after the network has healed.
    async fn hand_back_to_deafened_leader(&self, leader: usize, followers: &[usize]) -> Result<()> {
        let deaf = self.weather.impose(followers.iter().map(|it| Cut(*it, leader)));
        sleep(self.dice.millis(1700..1900)).await;
        drop(deaf);
        let to_id = self.hosts[leader].identity().member_id;
        let follows = async || {
            let cluster = self.ask(followers[0], GetClusterRequest {}).await.ok()?;
            cluster.members.iter().find(|it| it.id == to_id)?.caught_up.then_some(())
        };
        within(10, "the former leader to catch up", follows).await?;
        self.answers_promptly(followers[0], TransferLeadershipRequest { to_id }).await
    }

    /// Once it has caught up it must serve, though its own connection to the leader may still be stalled.
    async fn rely_on_returned_member(&self) -> Result<()> {
        let mut others = self.dice.shuffled(self.wanted());
        let member = others.pop().context("there is no member")?;
        let (deaf, mute) = (|it: &usize| Cut(*it, member), |it: &usize| Cut(member, *it));
        let muted = others.iter().map(mute).filter(|_| self.dice.one_in(2));
        let cut = self.weather.impose(others.iter().map(deaf).chain(muted).collect::<Vec<_>>());
        sleep(self.dice.millis(1200..5000)).await;
        drop(cut);
        let leader = self.settle().await?;
        let spared = others.len() / 2 - usize::from(member != leader);
        others.retain(|host| *host != leader);
        let _dead = self.weather.impose(self.kill(&others[spared..]));
        for host in [leader, member] {
            let write = SetPausedRequest { queue: String::new(), paused: false };
            self.answers_promptly(host, write).await?;
        }
        Ok(())
    }

    /// The old copy and those that lag are a majority that lacks acknowledged writes.
    async fn roll_back_while_lagging(&self, leader: usize, followers: &[usize]) -> Result<()> {
        let (forgetful, others) = (followers[0], &followers[1..]);
        let (lagging, knowing) = others.split_at(others.len().div_ceil(2));
        self.take_image(forgetful);
        sleep(Duration::from_secs(4)).await;
        let behind = self.weather.impose(self.kill(lagging));
        sleep(Duration::from_secs(1)).await;
        let _away = self.weather.impose(self.kill(&[&[leader], knowing].concat()));
        _ = self.roll_back(forgetful, true);
        drop(behind);
        sleep(Duration::from_secs(3)).await;
        Ok(())
    }

    /// It discards its state for a snapshot that never comes, and must still learn that it was removed.
    async fn remove_while_making_room(&self, victim: usize) -> Result<()> {
        let host = &self.hosts[victim];
        let Role::Member { volume_bytes } = host.role else { return Ok(()) };
        let behind = self.weather.impose(self.kill(&[victim]));
        sleep(Duration::from_secs(8)).await;
        let taken = volume_bytes.saturating_sub(host.drive.lock().used_bytes() * 9 / 8);
        let full = self.weather.impose([Filled(victim, taken)]);
        drop(behind);
        let gives_up = async || host.identity().makes_room_for.map(drop);
        if within(3, "a snapshot that does not fit", gives_up).await.is_err() {
            return Ok(());
        }
        let _away = self.weather.impose(self.kill(&[victim]));
        drop(full);
        if self.replan(false, &[victim]).is_some() {
            let id = host.identity().member_id;
            let is_gone =
                async || self.cluster().await.filter(|it| it.members.iter().all(|it| it.id != id));
            within(30, "a member to be removed", is_gone).await?;
            journal::count(|journal| &mut journal.paths, REMOVED_WITHOUT_STATE);
        }
        Ok(())
    }

    /// The survivor is the one with the most, so nothing that was acknowledged may be lost.
    async fn recover_and_return(&self, workload: &Workload) -> Result<()> {
        let _no_janitor = self.janitor_turn.lock().await;
        let (began, mut lost) = (workload.now(), self.wanted());
        workload.history().recoveries.push(began..Duration::MAX);
        self.plan.lock().upset();
        self.cut_power(&lost);
        lost.sort_by_key(|host| self.hosts[*host].drive.lock().log.as_ref().map(|log| log.last()));
        let survivor = lost.pop().context("there is no member")?;
        let away = self.weather.impose(lost.iter().copied().map(Down));
        let recover =
            RecoverRequest { id: self.hosts[survivor].identity().member_id, dry_run: false };
        let channel = self.hosts[survivor].channel();
        within(20, "a recovery", async || crate::rpc::call(&channel, recover).await.ok()).await?;
        let resume = SetPausedRequest { queue: String::new(), paused: false };
        within(20, "a resumption", async || self.ask(survivor, resume.clone()).await.ok()).await?;
        workload.history().recoveries.last_mut().into_iter().for_each(|it| it.end = workload.now());
        drop(away);
        for host in lost {
            let stopped =
                async || self.state_of(host).await.filter(|it| *it == MemberState::Superseded);
            within(5, "an old member to stop", stopped).await?;
        }
        Ok(())
    }
}
