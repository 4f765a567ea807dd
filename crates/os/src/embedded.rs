//! Lets processes share the memory of a library that their executable carries.
//!
//! Such a library is loaded from a copy in memory, which each process would keep for itself. The executable's file has
//! the same bytes, and the system keeps a file's pages only once, and only while it has room for them.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use nix::fcntl::{FallocateFlags, fallocate};
use nix::libc;

/// How the system names the copies that [`open_from_memory`](crate::open_from_memory) makes.
const NAME_OF_COPIES: &str = "/memfd:cordis-plugin";

/// A line of `/proc/self/maps`.
struct Mapping<'a> {
    addresses: Range<usize>,
    permissions: &'a str,
    offset: usize,
    inode: u64,
    name: &'a str,
}

impl<'a> Mapping<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let hexadecimal = |digits| usize::from_str_radix(digits, 16).ok();
        let mut words = line.split_ascii_whitespace();
        let (start, end) = words.next()?.split_once('-')?;
        Some(Self {
            addresses: hexadecimal(start)?..hexadecimal(end)?,
            permissions: words.next()?,
            offset: hexadecimal(words.next()?)?,
            inode: words.nth(1)?.parse().ok()?,
            name: words.next()?,
        })
    }
}

/// Maps the code and the constants of the loaded copy of `library` from the executable's file, and frees them in the
/// copy. It does nothing unless `library` lies in that file at the start of a page.
pub fn share_loaded_copy(library: &'static [u8]) {
    let Ok(maps) = fs::read_to_string("/proc/self/maps") else { return };
    let Ok(executable) = File::open("/proc/self/exe") else { return };
    let mappings: Vec<_> = maps.lines().filter_map(Mapping::parse).collect();
    let address = library.as_ptr().addr();
    let Some(holder) = mappings.iter().find(|mapping| mapping.addresses.contains(&address)) else { return };
    let start_in_executable = holder.offset + (address - holder.addresses.start);
    for part in mappings.iter().filter(|mapping| mapping.name == NAME_OF_COPIES) {
        if map_from(&executable, start_in_executable + part.offset, part) {
            free_in_copy(part);
        }
    }
}

/// Replaces a read-only mapping with one of `file`, if that has the same bytes at `offset`.
fn map_from(file: &File, offset: usize, part: &Mapping<'_>) -> bool {
    let protection = match part.permissions {
        "r--p" => libc::PROT_READ,
        "r-xp" => libc::PROT_READ | libc::PROT_EXEC,
        _ => return false,
    };
    let length = part.addresses.len();
    // Reading a mapping past the end of its file would end the process.
    if !file.metadata().is_ok_and(|metadata| (offset + length) as u64 <= metadata.len()) {
        return false;
    }
    let old = std::ptr::with_exposed_provenance_mut::<libc::c_void>(part.addresses.start);
    // SAFETY: both ranges are mapped for reading, and nothing writes to them: libraries are never unloaded, and the file
    // of a running executable cannot be changed. The old one is replaced in one step, and only by equal bytes with the
    // same protection, so no thread can tell the difference.
    unsafe {
        let new =
            libc::mmap(std::ptr::null_mut(), length, protection, libc::MAP_PRIVATE, file.as_raw_fd(), offset as _);
        if new == libc::MAP_FAILED {
            return false;
        }
        let is_replaced = libc::memcmp(old, new, length) == 0
            && libc::mremap(new, length, length, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED, old) == old;
        if !is_replaced {
            libc::munmap(new, length);
        }
        is_replaced
    }
}

/// Frees the pages that `part` has mapped. Its first and last stay, as the parts beside it may have mapped them too.
fn free_in_copy(part: &Mapping<'_>) -> Option<()> {
    // SAFETY: the call takes no pointers.
    let page = usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).ok()?;
    let length = part.addresses.len().checked_sub(2 * page)?;
    let mut descriptors = fs::read_dir("/proc/self/fd").ok()?.flatten().map(|entry| entry.path());
    let copy = descriptors.find(|path| {
        path.read_link().is_ok_and(|target| target.to_string_lossy().starts_with(NAME_OF_COPIES))
            && path.metadata().is_ok_and(|metadata| metadata.ino() == part.inode)
    })?;
    let copy = File::options().write(true).open(copy).ok()?;
    let punch_hole = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
    fallocate(&copy, punch_hole, (part.offset + page) as _, length as _).ok()
}
