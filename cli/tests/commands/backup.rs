use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;

use inorder_testkit::{Cluster, signal};
use rustix::process::Signal;

use crate::cluster::{init_line, voters};
use crate::stall::Stall;
use crate::support::{BINARY, Ended, Site, assert_says, inorder, numbered_lines};

const SPEC: &str = "queues: [{name: q, order: Strict}]";

fn partial_files(site: &Site) -> usize {
    let names = std::fs::read_dir(site.dir()).unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with(".inorder-backup")).count()
}

#[tokio::test]
async fn a_backup_restores_and_init_grows_it_into_a_cluster() {
    let old = Site::dev(SPEC).await;
    old.inorder("send q").input(numbered_lines(20)).ok().await;
    assert_says(&old.inorder("backup copy").end().await.with(0).stderr, "Copied");
    let piped = old.inorder("backup -").end().await.with(0).bytes;
    assert_eq!(partial_files(&old), 0);
    old.inorder("restore - --data-dir from-pipe").input(piped).ok().await;

    let new = Site(Cluster::builder(BINARY).prepare());
    let nodes = new.replicas();
    let mut restore = old.inorder("restore copy --data-dir");
    restore.command.arg(&nodes[1].data_dir);
    restore.ok().await;
    nodes.iter().for_each(|node| node.spawn());
    assert_says(&inorder(&init_line(&nodes)).ok().await, "to 3 members");
    assert_eq!(voters(&new, &nodes[0]).await.len(), 3);
    new.inorder("resume --all").ok().await;
    assert_eq!(new.inorder("receive q --all").ok().await, numbered_lines(20));
}

#[tokio::test]
async fn a_backup_that_is_cut_off_or_interrupted_leaves_the_older_one() {
    let site = Site::dev(SPEC).await;
    let incompressible: Vec<u8> = rand::random_iter().take(200_000).collect();
    site.inorder("send q --file -").input(incompressible).ok().await;
    std::fs::write(site.file("copy"), "older").unwrap();
    for code in [5, 130] {
        let stall = Stall::new().await;
        let backup = site.inorder(&format!("backup copy --addr {}", stall.address)).spawn();
        let mut stalled = Some(stall.after(site.node(0).address, 100_000).await);
        assert_eq!((site.read("copy").as_str(), partial_files(&site)), ("older", 1));
        match code {
            130 => signal(&backup, Signal::TERM),
            _ => drop(stalled.take()),
        }
        assert_says(&Ended::of(backup).await.with(code).stderr, "cannot back up to copy");
        assert_eq!((site.read("copy").as_str(), partial_files(&site)), ("older", 0));
    }
}

#[tokio::test]
async fn only_its_owner_can_read_a_backup_even_while_it_is_written() {
    let site = Site::dev(SPEC).await;
    let incompressible: Vec<u8> = rand::random_iter().take(200_000).collect();
    site.inorder("send q --file -").input(incompressible).ok().await;
    let dir = tempfile::tempdir().unwrap();
    let modes = || -> Vec<_> {
        let files =
            std::fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().metadata().unwrap());
        files.map(|file| file.permissions().mode() & 0o777).collect()
    };
    let path = dir.path().join("copy");
    let readable_by_all = || {
        let file = File::create(&path).unwrap();
        file.set_permissions(Permissions::from_mode(0o644)).unwrap();
        file
    };

    for target in [path.to_str().unwrap(), "-"] {
        let stall = Stall::new().await;
        let mut backup = site.inorder(&format!("backup {target} --addr {}", stall.address));
        if target == "-" {
            backup.command.stdout(readable_by_all());
        }
        let backup = backup.spawn();
        let stalled = stall.after(site.node(0).address, 100_000).await;
        assert_eq!(modes(), [0o600], "{target}");
        drop(stalled);
        Ended::of(backup).await.with(5);
    }
    readable_by_all();
    site.inorder(&format!("backup {}", path.display())).ok().await;
    assert_eq!(modes(), [0o600]);
}

#[tokio::test]
async fn a_backup_goes_only_where_it_can_be_whole() {
    let site = Site::dev(SPEC).await;
    assert_says(&site.inorder("backup .").fails(1).await, "not a regular file");
    assert_says(&site.inorder("backup missing/copy").fails(1).await, "No such file");
    assert_says(&site.inorder("backup -").on_terminal().ends_with(1).await, "binary");
    assert_says(&site.inorder("backup -").into_closed_pipe().fails(141).await, "incomplete");
}
