//! `inorder cluster status`.

use anyhow::{Context, Result};
use inorder_proto::v1::{GetClusterResponse, GetMemberResponse, Member, MemberState};
use serde_json::{Value, json};

use super::{label, leaders_view, own_view};
use crate::client::Options;
use crate::exit::Exit;
use crate::flags;
use crate::output::{self, names, units};

/// Show the leader, the members and how far each lags.
///
/// With no quorum it shows what the replica at --addr knows, and exits with 5.
#[derive(clap::Args)]
pub struct Status {
    /// Show only what the replica at --addr knows, without asking the leader.
    #[arg(long)]
    local: bool,
}

impl Status {
    pub async fn run(self, options: &Options) -> Result<()> {
        let sidecar = options.target.connect().await?;
        let replica = own_view(&sidecar).await?;
        if self.local {
            return print_replica(&replica, &replica.detail, options);
        }
        let remedy = match replica.state() {
            MemberState::Empty => "form one with `inorder cluster init`, or `add` it to one",
            MemberState::Damaged
            | MemberState::Copied
            | MemberState::Removed
            | MemberState::Superseded
            | MemberState::Contradicted => "see `inorder cluster reset --help`",
            _ => match leaders_view(&sidecar).await {
                Ok(cluster) => return print_cluster(&cluster, options),
                Err(error) => {
                    print_replica(&replica, "(so it believes, but no quorum answers)", options)?;
                    return Err(error).context("that is only one replica's view");
                }
            },
        };
        print_replica(&replica, &replica.detail, options)?;
        Err(Exit::Unavailable.because(format!("this replica takes part in no cluster; {remedy}")))
    }
}

fn role(member: &Member, leader_id: u64) -> &'static str {
    match member.voter {
        _ if member.id == leader_id => "leader",
        true => "follower",
        false => "learner",
    }
}

fn health(member: &Member) -> String {
    let mut troubles = Vec::new();
    match member.last_contact {
        _ if member.caught_up => {}
        _ if member.reachable => troubles.push("catching up".to_owned()),
        None => troubles.push("unreachable".to_owned()),
        silence => {
            troubles
                .push(format!("unreachable for {}", units::duration(flags::from_proto(silence))));
        }
    }
    troubles.extend(member.diverged.then(|| "diverged".to_owned()));
    troubles.extend(member.disk_full.then(|| "disk full".to_owned()));
    if troubles.is_empty() { "ok".to_owned() } else { troubles.join(", ") }
}

fn member_json(member: &Member, leader_id: u64) -> Value {
    let silence = member.last_contact.map(|silence| flags::from_proto(Some(silence)).as_secs_f64());
    json!({
        "id": member.id,
        "address": member.address,
        "role": role(member, leader_id),
        "voter": member.voter,
        "reachable": member.reachable,
        "caught_up": member.caught_up,
        "lag": member.lag,
        "last_contact_seconds": silence,
        "diverged": member.diverged,
        "disk_full": member.disk_full,
    })
}

fn print_cluster(cluster: &GetClusterResponse, options: &Options) -> Result<()> {
    let GetClusterResponse { cluster_id, incarnation, leader_id, term, members, .. } = cluster;
    let engine = cluster.engine_version;
    let mut lines = vec![format!(
        "Cluster {cluster_id}, incarnation {incarnation}, term {term}, engine version {engine}"
    )];
    let header = ["ID", "ADDRESS", "ROLE", "LAG", "HEALTH"].map(str::to_owned).into();
    let row = |member: &Member| {
        let (id, role) = (member.id.to_string(), role(member, *leader_id).to_owned());
        vec![id, member.address.clone(), role, member.lag.to_string(), health(member)]
    };
    lines.extend(output::align([header].into_iter().chain(members.iter().map(row))));
    if cluster.changing {
        lines.push("A change of voters is under way.".to_owned());
    }
    if cluster.paused {
        let remedy = options.target.command_line(&["resume", "--all"]);
        lines.push(format!("The whole QueueSet is paused: {remedy}"));
    }
    let json = json!({
        "cluster_id": cluster_id,
        "incarnation": incarnation,
        "leader_id": leader_id,
        "term": term,
        "applied_index": cluster.applied_index,
        "engine_version": cluster.engine_version,
        "changing": cluster.changing,
        "paused": cluster.paused,
        "members": members.iter().map(|member| member_json(member, *leader_id)).collect::<Vec<_>>(),
    });
    options.format.print(&lines, &json)
}

fn print_replica(replica: &GetMemberResponse, remark: &str, options: &Options) -> Result<()> {
    let state = names::member_state(replica.state());
    let leader_id = (replica.leader_id != 0).then_some(replica.leader_id);
    let members: Vec<_> = replica.members.iter().map(label).collect();
    let fields = [
        ("Replica:", replica.id.to_string()),
        ("Address:", replica.address.clone()),
        ("State:", format!("{state} {remark}")),
        ("Cluster:", replica.cluster_id.clone()),
        ("Incarnation:", replica.incarnation.to_string()),
        ("Term:", replica.term.to_string()),
        ("Leader:", leader_id.map(|id| id.to_string()).unwrap_or_default()),
        ("Last log term:", replica.last_log_term.to_string()),
        ("Last log index:", replica.last_log_index.to_string()),
        ("Applied index:", replica.applied_index.to_string()),
        ("Members:", members.join(", ")),
        ("Version:", replica.version.clone()),
        ("Highest engine version:", replica.supported_engine_version.to_string()),
    ];
    let lines = output::align(fields.map(|(name, value)| vec![name.to_owned(), value]));
    let member = |m: &Member| json!({ "id": m.id, "address": m.address, "voter": m.voter });
    let json = json!({
        "id": replica.id,
        "address": replica.address,
        "state": state,
        "detail": replica.detail,
        "cluster_id": replica.cluster_id,
        "incarnation": replica.incarnation,
        "term": replica.term,
        "leader_id": leader_id,
        "last_log_term": replica.last_log_term,
        "last_log_index": replica.last_log_index,
        "applied_index": replica.applied_index,
        "members": replica.members.iter().map(member).collect::<Vec<_>>(),
        "version": replica.version,
        "supported_engine_version": replica.supported_engine_version,
    });
    options.format.print(&lines, &json)
}
