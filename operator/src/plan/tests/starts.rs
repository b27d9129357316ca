use serde_json::json;

use super::{WELL, World, check};
use crate::observe::{ClaimPhase, Kind, PodFacts, PodTrouble};
use crate::plan::{Action, Note, Reason, status};

fn restoring(replicas: i32) -> serde_json::Value {
    json!({"replicas": replicas, "restoreFrom": {"claimName": "backups", "path": "shop.backup"}})
}

#[test]
fn ready_comes_only_once_every_replica_has_joined_and_the_queues_are_applied() {
    for (spec, steps) in [
        (json!({"replicas": 1}), "init, apply"),
        (json!({"replicas": 7}), "init, apply"),
        (restoring(1), "apply, restart 0"),
        (restoring(3), "apply, restart 0, add 1, add 2, promote 1, promote 2"),
    ] {
        let mut world = World::new(spec);
        (0..60).find(|_| {
            world.pass();
            world.reasons().starts_with("Serving")
        });
        assert_eq!(std::mem::take(&mut world.log).join(", "), steps);
        assert_eq!(world.status().ready_replicas, Some(world.api.queueset.spec.replicas));
        assert_eq!((world.settle().as_str(), world.reasons().as_str()), ("", WELL));
    }
}

#[test]
fn the_first_ready_waits_for_pods_to_be_running_but_not_for_ever() {
    let mut world = World::new(json!({"replicas": 1}));
    while world.log.is_empty() {
        world.pass();
    }
    world.nodes[0].pod.as_mut().unwrap().opening_since = Some(world.api.now);
    assert_eq!(world.then().reasons(), "Starting Starting Healthy");
    world.api.now += 30;
    assert_eq!(world.then().reasons(), WELL);
}

#[test]
fn a_change_of_queues_is_not_ready_until_applied_and_restarts_no_pod() {
    let mut world = World::settled(json!({}));
    world.change(json!({"queues": [{"name": "emails"}]}));
    world.pass();
    assert!(world.reasons().starts_with("ApplyingQueues"));
    assert_eq!((world.settle().as_str(), world.reasons().as_str()), ("apply", WELL));
    assert!(world.status().conditions.iter().all(|c| c.observed_generation == Some(2)));
}

#[test]
fn refused_queues_are_the_reason_that_it_is_not_ready() {
    let mut world = World::settled(json!({}));
    world.change(json!({"queues": [{"name": "emails"}]}));
    let refusal = Note::new(Reason::QueuesRefused, "order cannot change");
    world.api.queueset.status = Some(status(&world.observe(), &world.plan(), &[refusal]));
    assert_eq!(world.reasons(), "QueuesRefused Stalled QueuesRefused");
}

#[test]
fn there_is_never_a_second_cluster() {
    check(&[
        (1, |w| _ = w.lose_volume(0), "", "DataLost Stalled DataLost"),
        (
            3,
            |w| _ = w.lose_volume(0).lose_volume(1).lose_volume(2),
            "",
            "DataLost Stalled DataLost",
        ),
        (3, |w| _ = w.cut_off(1).cut_off(2).lose_volume(0), "", "NoQuorum Stalled NoQuorum"),
        // The status is gone, ordinal 0 is empty, and only the other claims know.
        (
            3,
            |w| _ = w.lose_volume(0).reapply(json!({"replicas": 1})),
            "add 0, replace 0, transfer 0, remove 2, remove 1",
            WELL,
        ),
    ]);
}

#[test]
fn applying_it_again_brings_back_the_same_cluster_at_any_size() {
    check(&[
        (3, |w| _ = w.reapply(json!({})), "", WELL),
        (
            5,
            |w| _ = w.reapply(json!({"replicas": 1})),
            "remove 4, remove 3, remove 2, remove 1",
            WELL,
        ),
        (5, |w| _ = w.scale(1).then().reapply(json!({"replicas": 1})), "", WELL),
        (3, |w| _ = w.reapply(restoring(3)), "", WELL),
    ]);
}

#[test]
fn a_backup_is_restored_once_and_never_over_a_lost_volume() {
    let mut world = World::settled(restoring(3));
    assert_eq!((world.status().incarnation, world.status().paused), (Some(2), Some(true)));
    assert_eq!(world.lose_volume(0).settle(), "add 0, replace 0");
    assert_eq!(world.lose_volume(0).lose_volume(1).lose_volume(2).settle(), "");
    assert_eq!(world.clusters.len(), 1);
}

#[test]
fn claims_that_hold_data_are_kept_and_the_status_says_that_nothing_was_restored() {
    let skipped = |world: &World| Some(world.status().condition("RestoreSkipped")?.reason.clone());
    assert_eq!(skipped(&World::settled(restoring(3))), None);
    let mut world = World::settled(json!({}));
    world.reapply(json!({})).settle();
    assert_eq!(skipped(&world), None);
    world.reapply(restoring(3)).settle();
    assert_eq!(skipped(&world).as_deref(), Some("ClaimsHeldData"));
    assert_eq!((world.status().incarnation, world.reasons().as_str()), (Some(1), WELL));
}

#[test]
fn nothing_of_a_deleted_namesake_is_adopted() {
    let mut world = World::settled(json!({"storage": {"whenDeleted": "Delete"}}));
    world.reapply(restoring(3)).api.queueset.metadata.uid = Some("second".into());
    assert_eq!(world.plan().actions, []);
    let status = crate::plan::status::status(&world.observe(), &world.plan(), &[]);
    assert_eq!((status.condition("RestoreSkipped"), &status.cluster_id), (None, &None));
}

#[test]
fn drift_is_written_over_and_nothing_else() {
    let mut world = World::settled(json!({}));
    world.api.owned.get_mut(&Kind::ClientService).unwrap().fingerprint += 1;
    world.api.owned.remove(&Kind::DisruptionBudget);
    let kinds = world.plan().actions.into_iter().map(|action| match action {
        Action::Apply { kind, .. } => kind,
        other => panic!("{other:?}"),
    });
    assert_eq!(kinds.collect::<Vec<_>>(), [Kind::ClientService, Kind::DisruptionBudget]);
}

#[test]
fn a_start_that_is_stuck_names_the_cause() {
    let unschedulable = |why: &str| Some(PodTrouble::Unschedulable(why.into()));
    for (trouble, phase, reason, words) in [
        (
            unschedulable("unbound immediate PersistentVolumeClaims"),
            ClaimPhase::Pending,
            "ClaimUnbound",
            "inorder-data-shop-0",
        ),
        (
            unschedulable("Insufficient cpu"),
            ClaimPhase::Pending,
            "Unschedulable",
            "Insufficient cpu",
        ),
        (unschedulable("no volume"), ClaimPhase::Lost, "ClaimLost", "delete the claim"),
        (
            Some(PodTrouble::ImagePull("cannot pull x".into())),
            ClaimPhase::Bound,
            "ImagePullFailed",
            "shop-0 cannot pull x",
        ),
        (
            Some(PodTrouble::Container("exits".into())),
            ClaimPhase::Bound,
            "ContainerFailing",
            "shop-0 exits",
        ),
    ] {
        let mut world = World::new(json!({}));
        while world.nodes[0].pod.is_none() {
            world.pass();
        }
        let node = &mut world.nodes[0];
        node.pod = node.pod.take().map(|pod| PodFacts { trouble, ..pod });
        node.claim.as_mut().unwrap().phase = phase;
        assert_eq!(world.settle(), "");
        assert_eq!(world.reasons(), format!("{reason} Starting {reason}"));
        assert!(world.message("Degraded").contains(words), "{}", world.message("Degraded"));
    }
}

#[test]
fn an_election_leaves_ready_alone_and_a_lost_majority_does_not() {
    let mut world = World::settled(json!({}));
    world.clusters[0].leader = None;
    world.pass();
    assert_eq!(world.reasons(), WELL);
    world.lose_volume(1).lose_volume(2).pass();
    assert!(world.reasons().starts_with("NoQuorum"));
    assert_eq!(world.status().leader, None);
    assert!(
        world.then().message("Ready").contains("exec shop-0 -c inorder -- inorder cluster recover")
    );
}
