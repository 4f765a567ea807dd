use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use tempfile::TempDir;

use super::*;

fn slots(parent: &TempDir, limit: usize) -> Slots {
    Slots::under(parent.path(), [7; 32], limit)
}

fn is_free(slots: &Slots) -> bool {
    slots.try_take().unwrap().is_some()
}

#[test]
fn no_more_than_the_limit_hold_a_slot_at_once() {
    let (parent, holders) = (TempDir::new().unwrap(), AtomicUsize::new(0));
    let work = || {
        for _ in 0..50 {
            let _slot = slots(&parent, 2).take(|| true).unwrap().unwrap();
            assert!(holders.fetch_add(1, SeqCst) < 2);
            thread::yield_now();
            holders.fetch_sub(1, SeqCst);
        }
    };
    thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(work))));
}

#[test]
fn different_limits_share_the_first_slots_and_other_resources_none() {
    let parent = TempDir::new().unwrap();
    let _first = slots(&parent, 2).try_take().unwrap().unwrap();
    assert!(!is_free(&slots(&parent, 1)) && is_free(&slots(&parent, 2)));
    assert!(is_free(&Slots::under(parent.path(), [8; 32], 1)));
}

#[test]
fn a_newcomer_does_not_overtake_one_who_waits() {
    let parent = TempDir::new().unwrap();
    let slots = slots(&parent, 1);
    let is_wanted = || {
        assert!(!is_free(&slots));
        true
    };
    assert!(slots.take(is_wanted).unwrap().is_some());
}

#[test]
fn one_who_is_paused_while_it_waits_keeps_nobody_from_a_free_slot() {
    let parent = TempDir::new().unwrap();
    let slots = slots(&parent, 1);
    let pause = || {
        assert!(slots.take(|| true).unwrap().is_some());
        false
    };
    assert!(slots.take(pause).unwrap().is_none());
}

#[test]
#[cfg(target_os = "linux")]
fn a_cleaned_folder_frees_no_slot() {
    let parent = TempDir::new().unwrap();
    let slots = slots(&parent, 1);
    let held = slots.try_take().unwrap().unwrap();
    fs::remove_dir_all(slots.folder()).unwrap();
    assert!(!is_free(&slots));
    drop(held);
    assert!(is_free(&slots));
}

#[test]
fn unfinished_work_keeps_its_slot_until_its_process_ends_and_a_child_inherits_none() {
    let parent = TempDir::new().unwrap();
    let slots = slots(&parent, 1);
    let mut held = slots.try_take().unwrap().unwrap();
    let mut worker = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    held.begin_work(Some(worker.id()));
    drop(held);
    held = slots.try_take().unwrap().unwrap();
    held.begin_work(Some(worker.id()));
    held.leave_work_unfinished();
    drop(held);
    assert!(!is_free(&slots));
    worker.wait().unwrap();
    assert!(is_free(&slots));
}

#[test]
fn a_folder_that_others_can_enter_is_refused() {
    let parent = TempDir::new().unwrap();
    let slots = slots(&parent, 1);
    assert!(is_free(&slots));
    fs::set_permissions(slots.folder(), fs::Permissions::from_mode(0o777)).unwrap();
    assert_eq!(slots.try_take().err().unwrap().kind(), io::ErrorKind::PermissionDenied);
}
