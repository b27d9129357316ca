//! Decides whether the data in a directory may take part in Raft.

use std::sync::Arc;
use std::time::Duration;

use inorder_proto::internal::v1::Identity;
use inorder_proto::v1::MemberState;

use crate::api::Standing;
use crate::dial::Dialer;
use crate::raft::Replica;
use crate::storage::{self, Damaged, DataDir, Holdings};

pub async fn admit(dir: &Arc<DataDir>, dialer: &Dialer, address: &str) -> anyhow::Result<Standing> {
    if let Some(Damaged(reason)) = dir.damage()? {
        return Ok(Standing::Damaged(reason));
    }
    match open(dir, dialer, address).await {
        Ok(standing) => Ok(standing),
        Err(error) => {
            let damage = error.downcast::<Damaged>()?;
            damage.record(dir.path());
            Ok(Standing::Damaged(damage.0))
        }
    }
}

fn reason_to_stay_out(own: &Identity) -> Option<(MemberState, String)> {
    if own.superseded_cluster_ids.contains(&own.cluster_id) {
        let why = "a recovery has replaced its cluster; empty it with `inorder cluster reset`, and add it to the new one";
        return Some((MemberState::Superseded, why.to_owned()));
    }
    let why = format!(
        "it holds committed entries up to {} that its leader lacks, so another member's volume went back in \
         time; copy its data directory before it is reset",
        own.contradicted_index
    );
    (own.contradicted_index != 0).then_some((MemberState::Contradicted, why))
}

async fn open(dir: &Arc<DataDir>, dialer: &Dialer, address: &str) -> anyhow::Result<Standing> {
    if dir.identity().reincarnate {
        storage::reincarnate(dir, address).await?;
    }
    let (mut log, mut machine) = storage::open(dir)?;
    let own = dir.identity();
    if let Some((state, why)) = reason_to_stay_out(&own) {
        let holdings = Holdings::read(&mut log, &mut machine).await?;
        return Ok(Standing::Stopped { state, why, holdings });
    }
    if dir.is_copy() {
        let holdings = Holdings::read(&mut log, &mut machine).await?;
        if holdings.members.iter().any(|member| member.voter && member.id != own.member_id) {
            return Ok(Standing::Copied(holdings));
        }
        dir.update(|identity| {
            identity.copy_id = dir.copy_id();
            // Copies of one empty directory must not share an id.
            if identity.cluster_id.is_empty() {
                identity.member_id = storage::new_member_id();
            }
        })?;
    }
    Ok(Standing::Running(
        Replica::start(dir.clone(), (log, machine), dialer.clone(), address.to_owned()).await?,
    ))
}

/// Returns once the copy may be used after all: when every voter is a copy, the whole cluster was
/// moved, and no member remembers a promise that this one has forgotten.
pub async fn accept_if_all_moved(
    dir: &DataDir,
    dialer: &Dialer,
    holdings: &Holdings,
) -> anyhow::Result<()> {
    let own = dir.identity();
    loop {
        let mut copies = vec![dir.copy_id()];
        let mut all_copied = true;
        let mut vouched = None;
        for voter in
            holdings.members.iter().filter(|member| member.voter && member.id != own.member_id)
        {
            let answer = dialer.describe(&voter.address).await.ok();
            match answer
                .filter(|member| member.id == voter.id && member.cluster_id == own.cluster_id)
            {
                Some(member) if member.accepted_copy_ids.contains(&dir.copy_id()) => {
                    vouched = Some(member.accepted_copy_ids);
                }
                Some(member) if member.state() == MemberState::Copied => {
                    copies.push(member.copy_id)
                }
                _ => all_copied = false,
            }
        }
        if let Some(accepted) = vouched.or(all_copied.then_some(copies)) {
            tracing::info!("every voter was copied with this one; carrying on");
            return Ok(dir.update(|identity| {
                identity.copy_id = dir.copy_id();
                identity.accepted_copy_ids = accepted;
            })?);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
