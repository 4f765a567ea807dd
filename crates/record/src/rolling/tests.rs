use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::file::{Format, RollingFile};
use super::reader::Reader;

fn rolling(folder: &Path, segments: u64) -> RollingFile {
    RollingFile::new(folder.join("lines"), Format { suffix: ".v1.txt", segment_bytes: 200, segments })
}

fn new_lines(reader: &mut Reader) -> Vec<String> {
    let mut lines = Vec::new();
    reader.read_new(|line| lines.extend((!line.is_empty()).then(|| line.into()))).unwrap();
    lines
}

#[test]
fn concurrent_writers_lose_and_tear_nothing() {
    let folder = TempDir::new().unwrap();
    let lines_of = |writer: usize| (0..100).map(move |index| format!("{writer} {index}"));
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let file = rolling(folder.path(), u64::MAX);
            scope.spawn(move || lines_of(writer).for_each(|line| _ = file.append((line + "\n").as_bytes()).unwrap()));
        }
    });
    let lines = new_lines(&mut Reader::new(rolling(folder.path(), u64::MAX)));
    assert_eq!(lines.len(), 800);
    for writer in 0..8 {
        assert!(lines.iter().filter(|line| line.starts_with(&format!("{writer} "))).cloned().eq(lines_of(writer)));
    }
}

#[test]
fn one_large_batch_keeps_the_bound() {
    let folder = TempDir::new().unwrap();
    let file = rolling(folder.path(), 2);
    let lines: String = (0..100_000).map(|index| format!("{index}\n")).collect();
    file.append(lines.as_bytes()).unwrap();
    let kept = new_lines(&mut Reader::new(file));
    assert!(kept.len() < 25_000 && lines.ends_with(&(kept.join("\n") + "\n")));
}

#[derive(Debug, Clone)]
enum Step {
    Append(usize),
    /// A writer dies in the middle of a line.
    Tear,
    DeleteFolder,
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_follower_sees_each_line_once(
        steps in prop::collection::vec(
            prop_oneof![8 => (1..40usize).prop_map(Step::Append), 2 => Just(Step::Tear), 1 => Just(Step::DeleteFolder)],
            0..40,
        )
    ) {
        let folder = TempDir::new().unwrap();
        let file = rolling(folder.path(), 3);
        let mut reader = Reader::new(rolling(folder.path(), 3));
        for (index, step) in steps.into_iter().enumerate() {
            let mut appended = Vec::new();
            match (step, file.numbers().unwrap().last()) {
                (Step::Append(count), _) => {
                    appended = (0..count).map(|line| format!("{index}.{line}")).collect();
                    file.append((appended.join("\n") + "\n").as_bytes()).unwrap();
                }
                (Step::Tear, Some(&newest)) => {
                    File::options().append(true).open(file.path_of(newest)).unwrap().write_all(b"torn\xff").unwrap();
                }
                (Step::DeleteFolder, Some(_)) => fs::remove_dir_all(file.folder()).unwrap(),
                (_, None) => {}
            }
            prop_assert_eq!(new_lines(&mut reader), appended);
            prop_assert!(file.numbers().unwrap().len() <= 3);
        }
    }
}
