//! The faults that overlap. Each begins at once, and gives what is to stay in force for a while.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use clap::ValueEnum;
use futures::TryStreamExt;
use inorder_engine::ENGINE_VERSION;
use inorder_proto::v1::cluster_service_client::ClusterServiceClient;
use inorder_proto::v1::{
    AuditRequest, BackupRequest, NameVolumeRequest, TransferLeadershipRequest,
};

use super::host::Role;
use super::journal;
use super::weather::Condition::{self, *};
use super::world::World;

const SKEW_SECONDS_MAX: usize = 48 * 3600;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Fault {
    Restart,
    Kill,
    KillAll,
    PowerCut,
    PowerCutAll,
    Freeze,
    Isolate,
    Deafen,
    Mute,
    CutOneLink,
    /// Into two sides.
    Split,
    /// Each direction of each link may be cut.
    CutAnyLinks,
    ResetConnections,
    SlowLinks,
    SlowDisk,
    FillDisk,
    SkewClock,
    HandOver,
    Upgrade,
    Move,
    Resize,
    LoseDisk,
    /// From a snapshot, under another name.
    RestoreVolume,
    /// The same, with nothing on the host to show it.
    RollBack,
}

impl Fault {
    /// Those that stop the whole group are rare, or it would get little done.
    pub fn weight(self) -> usize {
        use Fault::*;
        match self {
            KillAll | PowerCutAll => 1,
            Upgrade | Move | Resize | LoseDisk | RestoreVolume | RollBack => 2,
            Split | CutAnyLinks | Isolate | Deafen | Mute | Freeze | PowerCut => 4,
            _ => 8,
        }
    }
}

pub fn cut_between(a: usize, b: usize) -> [Condition; 2] {
    [Cut(a, b), Cut(b, a)]
}

impl World {
    /// `None` if the fault cannot happen now.
    pub fn strike(self: &Arc<Self>, fault: Fault) -> Option<Vec<Condition>> {
        use Fault::*;
        let (dice, all) = (&self.dice, self.in_use());
        let leader = self.plan.lock().leader.filter(|_| dice.one_in(3));
        let victim = leader.or_else(|| dice.pick(&all))?;
        let others: Vec<_> = all.iter().copied().filter(|host| *host != victim).collect();
        let pairs = all.iter().flat_map(|a| all.iter().map(|b| (*a, *b))).filter(|(a, b)| a != b);
        let host = &self.hosts[victim];
        Some(match fault {
            Restart => {
                host.process()?.terminated.cancel();
                Vec::new()
            }
            Kill => self.kill(&[victim]),
            KillAll => self.kill(&all),
            PowerCut => self.cut_power(&[victim]),
            PowerCutAll => self.cut_power(&all),
            Freeze => vec![Frozen(victim)],
            Isolate => others.iter().flat_map(|other| cut_between(victim, *other)).collect(),
            Deafen => others.iter().map(|other| Cut(*other, victim)).collect(),
            Mute => others.iter().map(|other| Cut(victim, *other)).collect(),
            CutOneLink => cut_between(victim, dice.pick(&others)?).into(),
            Split => {
                let side = [victim, dice.pick(&others)?];
                pairs
                    .filter(|(a, b)| side.contains(a) != side.contains(b))
                    .map(|(a, b)| Cut(a, b))
                    .collect()
            }
            CutAnyLinks => pairs.filter(|_| dice.one_in(4)).map(|(a, b)| Cut(a, b)).collect(),
            ResetConnections => vec![Resetting(victim)],
            SlowLinks => {
                let slowed = pairs.filter(|_| dice.one_in(3));
                slowed.map(|(a, b)| SlowLink(a, b, dice.millis(5..200))).collect()
            }
            SlowDisk => vec![Condition::SlowDisk(self.member(victim)?, dice.millis(20..600))],
            FillDisk => {
                let Role::Member { volume_bytes } = host.role else { return None };
                let left = (volume_bytes / 8) >> dice.below(7);
                vec![Filled(
                    victim,
                    volume_bytes.checked_sub(host.drive.lock().used_bytes() + left)?,
                )]
            }
            SkewClock => {
                self.plan.lock().has_skewed_clocks = true;
                vec![Skewed(
                    victim,
                    dice.below(2 * SKEW_SECONDS_MAX) as i64 - SKEW_SECONDS_MAX as i64,
                )]
            }
            HandOver => {
                let (world, to_id) = (self.clone(), host.identity().member_id);
                tokio::spawn(async move {
                    world.ask_cluster(TransferLeadershipRequest { to_id }).await
                });
                Vec::new()
            }
            Upgrade => self.upgrade(victim).map(|()| Vec::new())?,
            Move | Resize => {
                let members = dice.shuffled(self.wanted());
                self.replan(matches!(fault, Resize), &members).map(|()| Vec::new())?
            }
            LoseDisk => {
                self.put_at_risk(victim)?;
                let down = self.kill(&[victim]);
                host.drive.lock().erase();
                down
            }
            RestoreVolume | RollBack => self.roll_back(victim, matches!(fault, RollBack))?,
        })
    }

    fn member(&self, host: usize) -> Option<usize> {
        self.wanted().contains(&host).then_some(host)
    }

    pub fn kill(&self, hosts: &[usize]) -> Vec<Condition> {
        hosts.iter().for_each(|host| self.hosts[*host].kill());
        hosts.iter().copied().map(Down).collect()
    }

    pub fn cut_power(&self, hosts: &[usize]) -> Vec<Condition> {
        let (down, may_tear) = (self.kill(hosts), self.plan.lock().old_copy.is_none());
        hosts
            .iter()
            .for_each(|host| self.hosts[*host].drive.lock().cut_power(&self.dice, may_tear));
        hosts.iter().copied().map(Dark).chain(down).collect()
    }

    pub fn upgrade(&self, host: usize) -> Option<()> {
        let host = &self.hosts[host];
        (host.engine_version.swap(ENGINE_VERSION, Relaxed) < ENGINE_VERSION).then_some(())?;
        host.process().map(|process| process.terminated.cancel())
    }

    /// The first of `members` are those that leave.
    pub fn replan(&self, resize: bool, members: &[usize]) -> Option<()> {
        let mut plan = self.plan.lock();
        let (leaving, joining) = match (resize, plan.wanted.len(), plan.spares.len()) {
            _ if !plan.is_whole => return None,
            (false, _, 1..) => (1, 1),
            (true, 3, 2..) => (0, 2),
            (true, 5, _) => (2, 0),
            _ => return None,
        };
        for host in &members[..leaving] {
            plan.wanted.remove(host);
        }
        for _ in 0..joining {
            let (host, _switched_on) = plan.spares.pop_first()?;
            self.hosts[host].engine_version.store(ENGINE_VERSION, Relaxed);
            plan.wanted.insert(host);
        }
        plan.upset();
        Some(())
    }

    /// One member at a time may lose what it has acknowledged.
    fn put_at_risk(&self, host: usize) -> Option<()> {
        self.member(host)?;
        let mut plan = self.plan.lock();
        plan.is_whole.then(|| plan.upset())
    }

    pub fn take_image(&self, host: usize) {
        let mut image = self.hosts[host].drive.lock().clone();
        image.cut_power(&self.dice, true);
        self.plan.lock().images.insert(host, image);
    }

    /// If it `keeps_name`, only when all the others remember more. Otherwise nobody could know.
    pub fn roll_back(&self, host: usize, keeps_name: bool) -> Option<Vec<Condition>> {
        let (mut image, now) =
            (self.plan.lock().images.get(&host)?.clone(), self.hosts[host].identity());
        // A member that led writes its vote again as it starts.
        let (then, writes) = (image.identity.as_ref()?, image.log.as_ref()?.now.writes + 1);
        let remembers_more = |other: &usize| {
            let log = &self.hosts[*other].drive.lock().log;
            *other == host || log.as_ref().is_some_and(|log| log.remembers(now.member_id) > writes)
        };
        let is_same = (then.member_id, &then.cluster_id) == (now.member_id, &now.cluster_id);
        (is_same && (!keeps_name || self.wanted().iter().all(remembers_more))).then_some(())?;
        self.put_at_risk(host)?;
        self.plan.lock().old_copy = Some(now.member_id);
        if !keeps_name {
            image.volume_id = self.dice.any();
        }
        let down = self.kill(&[host]);
        *self.hosts[host].drive.lock() = image;
        Some(down)
    }

    /// What administrators do meanwhile.
    pub fn do_a_chore(self: &Arc<Self>) {
        let (world, Some(host)) = (self.clone(), self.dice.pick(&self.wanted())) else { return };
        let is_whole = self.plan.lock().is_whole;
        match self.dice.below(16) {
            0 => _ = tokio::spawn(async move { world.ask_cluster(AuditRequest {}).await }),
            1 => {
                _ = tokio::spawn(tokio::time::timeout(Duration::from_secs(5), world.back_up(host)))
            }
            2..8 if is_whole => self.take_image(host),
            8 => {
                let id = self.hosts[host].identity().member_id;
                let volume_id = self.hosts[host].drive.lock().volume_id.to_string();
                tokio::spawn(
                    async move { world.ask(host, NameVolumeRequest { id, volume_id }).await },
                );
            }
            _ => {}
        }
    }

    async fn back_up(self: Arc<Self>, host: usize) -> Result<(), tonic::Status> {
        let process = self.hosts[host].process();
        let mut client = ClusterServiceClient::new(self.hosts[host].channel());
        let pieces = client.backup(BackupRequest {}).await?.into_inner();
        let backup = pieces.map_ok(|piece| piece.data.to_vec()).try_concat().await?;
        if let Err(error) = inorder_sidecar::verify_backup(&backup[..])
            && process.is_some_and(|process| process.listens())
        {
            journal::trouble(format_args!("a backup is bad: {error:#}"));
        }
        Ok(())
    }
}
