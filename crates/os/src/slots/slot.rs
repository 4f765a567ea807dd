//! One held slot, and the record that protects work which outlives its holder.
//!
//! A slot's file is empty while no work is under way. Otherwise it holds `running PID` or `orphaned PID`, where `PID`
//! is the process that does the work, or 0 if that is not on this machine.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::marker::Marker;

/// How long a slot stays taken for work whose holder has gone, unless the process that does the work ends sooner.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(5);
/// All records have this length, so that each overwrites the whole of the one before.
const RECORD_LENGTH: usize = 24;

/// An exclusive `flock`. The file is closed on `exec`, so no child keeps it.
pub(super) struct FileLock(File);

impl FileLock {
    pub(super) fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        let file = Self::open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Shows that the holder is running. If this fails, it only loses its place in line.
    pub(super) fn touch(&self) {
        let _ = self.0.set_modified(SystemTime::now());
    }

    fn open(path: &Path) -> io::Result<File> {
        File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
    }
}

impl Drop for FileLock {
    /// Closing the file is not enough, because a child that is between `fork` and `exec` has a copy of it.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Wakes the first in line when it is dropped.
struct Wakeup(PathBuf);

impl Drop for Wakeup {
    fn drop(&mut self) {
        // Opened for reading too, so that the write cannot raise SIGPIPE. If this fails, the waiter looks again soon.
        let pipe = File::options().read(true).write(true).custom_flags(nix::libc::O_NONBLOCK).open(&self.0);
        let _ = pipe.and_then(|mut pipe| pipe.write(&[0]));
    }
}

/// A held slot. Dropping it releases it.
pub struct Slot {
    // The fields are dropped in this order, so that the waiter finds the slot free when it wakes.
    _marker: Marker,
    lock: FileLock,
    _wakeup: Wakeup,
    is_work_unfinished: bool,
}

impl Slot {
    /// Returns `None` while the work of an earlier holder may still be running.
    pub(super) fn claim(lock: FileLock, marker: Marker, wakeups: PathBuf) -> io::Result<Option<Self>> {
        if let Some((state, pid)) = read_record(&lock.0)?
            && (pid == 0 || is_running(pid))
        {
            // Nobody knows when the holder died, so the time counts from when that is first noticed.
            if state == "running" && write_record(&lock.0, "orphaned", pid).is_ok() {
                return Ok(None);
            }
            if lock.0.metadata()?.modified()?.elapsed().is_ok_and(|age| age < ORPHAN_TIMEOUT) {
                return Ok(None);
            }
        }
        Ok(Some(Self { _marker: marker, lock, _wakeup: Wakeup(wakeups), is_work_unfinished: false }))
    }

    /// Records that work begins, and in which process. If the holder is killed from now on, the slot stays taken until
    /// that process has ended, for 5 s at most.
    pub fn begin_work(&self, worker: Option<u32>) {
        // The lock holds without the record, so a full disk need not stop the work.
        let _ = write_record(&self.lock.0, "running", worker.map_or(0, u32::cast_signed));
    }

    /// Says that the work goes on after the slot is dropped. The slot then stays taken as if its holder were killed.
    pub fn leave_work_unfinished(&mut self) {
        self.is_work_unfinished = true;
        if let Ok(Some((_, pid))) = read_record(&self.lock.0) {
            let _ = write_record(&self.lock.0, "orphaned", pid);
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if !self.is_work_unfinished {
            let _ = self.lock.0.set_len(0);
        }
    }
}

fn write_record(file: &File, state: &str, pid: i32) -> io::Result<()> {
    file.write_all_at(format!("{:RECORD_LENGTH$}", format!("{state} {pid}")).as_bytes(), 0)
}

fn read_record(file: &File) -> io::Result<Option<(String, i32)>> {
    let mut record = [0; RECORD_LENGTH];
    let length = file.read_at(&mut record, 0)?;
    let record = String::from_utf8_lossy(&record[..length]);
    Ok(record.trim().split_once(' ').and_then(|(state, pid)| Some((state.into(), pid.parse().ok()?))))
}

fn is_running(pid: i32) -> bool {
    let pid = Pid::from_raw(pid);
    // A process that we may not signal is another user's, which has got the same id.
    kill(pid, None).is_ok() && !crate::system::has_exited(pid)
}
