use inorder_proto::v1::MemberState::{Contradicted, Copied, Damaged};
use serde_json::json;

use super::{WELL, World, check};

#[test]
fn members_change_before_pods_go_and_old_volumes_never_vote() {
    check(&[
        (1, |w| _ = w.scale(3), "add 1, add 2, promote 1, promote 2", WELL),
        (3, |w| _ = w.scale(5), "add 3, add 4, promote 3, promote 4", WELL),
        (7, |w| _ = w.scale(3), "remove 6, remove 5, remove 4, remove 3", WELL),
        (3, |w| _ = w.lead_from(2).scale(1), "transfer 0, remove 2, remove 1", WELL),
        (
            3,
            |w| _ = w.scale(1).then().scale(3),
            "reset 1, reset 2, add 1, add 2, promote 1, promote 2",
            WELL,
        ),
    ]);
}

#[test]
fn a_step_that_would_risk_the_quorum_waits() {
    check(&[
        (3, |w| _ = w.cut_off(0).scale(1), "", "Serving WaitingForMembers MemberDown"),
        (5, |w| _ = w.cut_off(1).scale(3), "", "Serving WaitingForMembers MemberDown"),
        (3, |w| _ = w.cut_off(1).cut_off(2).scale(1), "", "NoQuorum Stalled NoQuorum"),
        // The member that is down is one of those to go, so it goes first.
        (5, |w| _ = w.cut_off(3).scale(3), "remove 3, remove 4", WELL),
        (1, |w| w.scale(3).nodes[2].is_slow = true, "add 1, add 2", "Serving ScalingUp Healthy"),
    ]);
    let mut world = World::settled(json!({"replicas": 5}));
    world.cut_off(1).scale(3).settle();
    assert!(world.message("Progressing").starts_with("not removing shop-4 until shop-1"));
    world.nodes[1].is_cut_off = false;
    assert_eq!(world.settle(), "remove 4, remove 3");
}

#[test]
fn learners_go_when_growth_is_called_off() {
    let mut world = World::settled(json!({"replicas": 1}));
    world.scale(3).nodes[2].is_slow = true;
    assert_eq!(world.then().scale(1).settle(), "remove 1, remove 2");
}

#[test]
fn a_lost_damaged_or_copied_volume_is_rebuilt_from_the_others() {
    check(&[
        (3, |w| _ = w.lose_volume(0), "add 0, replace 0", WELL),
        (5, |w| _ = w.lose_volume(0).lose_volume(3), "add 0, add 3, replace 0, replace 3", WELL),
        (3, |w| _ = w.spoil(1, Damaged), "reset 1, add 1, replace 1", WELL),
        (3, |w| _ = w.spoil(2, Copied), "reset 2, add 2, replace 2", WELL),
        (3, |w| _ = w.delete_claim(0), "transfer 1, restart 0, add 0, replace 0", WELL),
        (
            3,
            |w| _ = w.delete_claim(1).delete_claim(2),
            "restart 2, add 2, replace 2, restart 1, add 1, replace 1",
            WELL,
        ),
    ]);
}

#[test]
fn a_copy_of_the_leaders_own_volume_is_rebuilt_too() {
    let mut world = World::settled(json!({}));
    world.nodes[1].disk = world.nodes[0].disk.clone();
    assert_eq!(world.spoil(1, Copied).settle(), "reset 1, add 1, replace 1");
}

#[test]
fn a_member_that_holds_writes_which_the_others_lost_is_left_to_a_person() {
    check(&[(3, |w| _ = w.spoil(1, Contradicted), "", "Serving Settled MemberContradicted")]);
}

#[test]
fn the_last_data_there_is_is_never_touched() {
    check(&[
        (1, |w| _ = w.spoil(0, Damaged), "", "NoQuorum Stalled MemberDamaged"),
        (3, |w| _ = w.spoil(0, Damaged).spoil(1, Copied), "", "NoQuorum Stalled MemberDamaged"),
        (1, |w| _ = w.delete_claim(0), "", "Serving ReplacingMember ClaimDeleted"),
        (3, |w| _ = w.cut_off(1).delete_claim(2), "", "Serving ReplacingMember ClaimDeleted"),
        (
            3,
            |w| _ = w.cut_off(0).cut_off(1).delete_claim(2),
            "",
            "NoQuorum ReplacingMember ClaimDeleted",
        ),
    ]);
}

#[test]
fn a_recovered_survivor_is_followed_and_grown() {
    check(&[
        (
            3,
            |w| _ = w.lose_volume(0).lose_volume(1).then().recover(2),
            "apply, add 0, add 1, promote 0, promote 1",
            WELL,
        ),
        // The other survivor still holds the old cluster.
        (
            5,
            |w| _ = w.lose_volume(0).lose_volume(1).lose_volume(2).then().recover(4).scale(1),
            "apply, add 0, promote 0, transfer 0, remove 4",
            WELL,
        ),
        (
            3,
            |w| _ = w.spoil(0, Damaged).spoil(1, Damaged).then().recover(2),
            "apply, reset 0, reset 1, add 0, add 1, promote 0, promote 1",
            WELL,
        ),
    ]);
}

#[test]
fn members_given_up_for_lost_are_reset_even_if_they_return_with_a_quorum() {
    let mut world = World::settled(json!({}));
    world.cut_off(0).cut_off(1).then().recover(2).settle();
    world.nodes.iter_mut().for_each(|node| node.is_cut_off = false);
    world.tick();
    let steps = world.settle();
    assert!(steps.starts_with("restart 0, reset 1"), "{steps}");
    assert_eq!((world.reasons().as_str(), world.status().incarnation), (WELL, Some(2)));
}

#[test]
fn a_working_cluster_is_never_given_up_for_a_later_incarnation() {
    check(&[(3, |w| _ = w.recover(2), "", "Serving Settled ConflictingCluster")]);
    let mut world = World::settled(json!({}));
    world.recover(2).then().clusters[0].leader = None;
    assert_eq!((world.settle().as_str(), world.status().incarnation), ("", Some(1)));
}

#[test]
fn a_diverged_or_full_member_raises_a_condition() {
    fn first(world: &mut World) -> &mut inorder_proto::v1::Member {
        &mut world.clusters[0].members.values_mut().next().unwrap().1
    }
    check(&[
        (3, |w| first(w).diverged = true, "", "Serving Settled MemberDiverged"),
        (3, |w| first(w).disk_full = true, "", "DiskFull Stalled DiskFull"),
    ]);
}

#[test]
fn a_pod_that_was_told_of_another_claim_than_its_own_is_restarted() {
    fn misinform(world: &mut World) {
        world.nodes[2].pod.as_mut().unwrap().claim_uid = Some("gone".into());
    }
    check(&[(3, misinform, "restart 2", WELL)]);
}

#[test]
fn a_replica_that_the_webhook_missed_is_told_its_claim_once_it_is_sound() {
    fn miss(world: &mut World, noted: u64) -> &mut World {
        world.nodes[2].disk.as_mut().unwrap().volume_hash = Some(noted);
        world
    }
    check(&[(3, |w| _ = miss(w, 0), "name 2", WELL), (3, |w| _ = miss(w, 7), "name 2", WELL)]);

    let mut world = World::settled(serde_json::json!({"replicas": 3}));
    world.nodes[2].is_slow = true;
    world.tick();
    assert_eq!(miss(&mut world, 7).settle(), "");
}
