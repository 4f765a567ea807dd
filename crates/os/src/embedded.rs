//! Loads a library that the executable carries, without copying its code.
//!
//! The system's loader takes only whole files, and copying a few megabytes into one costs a millisecond at each start.
//! So the loader gets a file with just the parts that it reads or relocates. The code and the constants are then mapped
//! over the gaps, from the executable's file. That file cannot be written while it runs, only the pages that are used
//! are read, and all processes share them.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::ptr;

use nix::libc;
use object::NativeEndian as Native;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};

use crate::system::memory_file;

/// The entries of the dynamic section that make the loader run the library's code.
const CALLS_BY_LOADER: [u32; 4] = [elf::DT_INIT, elf::DT_INIT_ARRAY, elf::DT_FINI, elf::DT_FINI_ARRAY];
/// How much of the library is compared with the executable's file, to be sure that it has been found there.
const COMPARED_BYTES: usize = 4096;

/// It takes what `main` takes in C.
type Initialiser = unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char);

/// Loads `library` for good, and returns the path under which the system's loader now knows it. Its finalisers never
/// run.
///
/// Returns `None` if that cannot be done, as when `library` does not start at a page of the executable's file. The
/// caller then loads a whole copy.
///
/// # Safety
/// `library` is a shared library that is sound to load, and that needs none of its own code to be relocated: it has no
/// indirect functions and no relocations in its text.
pub unsafe fn load(library: &'static [u8]) -> Option<PathBuf> {
    let executable = Executable::holding(library)?;
    let layout = Layout::of(library)?;
    let (copy, path) = memory_file().ok()?;
    layout.write_parts_for_loader(&copy)?;
    // SAFETY: as the caller promised; and the copy names no code that the loader would run.
    let loaded = unsafe { Loaded::open(&path) }?;
    for segment in layout.read_only_segments() {
        // SAFETY: the segment is of the library that was just loaded, which nothing uses yet.
        unsafe { executable.map(segment, loaded.base) }?;
    }
    // SAFETY: the library is complete and relocated.
    unsafe { layout.run_initialisers(loaded.base) };
    // The copy stays open, so that no later library gets the same path.
    std::mem::forget((loaded, copy));
    Some(path)
}

/// The file of the running program.
struct Executable {
    file: File,
    /// Where in it the library starts.
    library_offset: u64,
    page_size: u64,
}

impl Executable {
    fn holding(library: &'static [u8]) -> Option<Self> {
        let mut holder = MaybeUninit::uninit();
        // SAFETY: `dladdr` only looks the address up, and has filled `holder` unless it returns zero.
        let holder =
            unsafe { (libc::dladdr(library.as_ptr().cast(), holder.as_mut_ptr()) != 0).then(|| holder.assume_init())? };
        // Linkers put constants as far from the start of the file as they are from the start in memory.
        let library_offset = (library.as_ptr().addr() - holder.dli_fbase.addr()) as u64;
        // SAFETY: the call takes no pointers.
        let page_size = u64::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).ok()?;
        let file = File::open("/proc/self/exe").ok()?;
        let mut start = [0; COMPARED_BYTES];
        file.read_exact_at(&mut start, library_offset).ok()?;
        let is_there = library.starts_with(&start) && library_offset.is_multiple_of(page_size);
        is_there.then_some(Self { file, library_offset, page_size })
    }

    /// Maps a segment of the library from this file.
    ///
    /// # Safety
    /// The library is loaded at `base`, and is not in use.
    unsafe fn map(&self, segment: &ProgramHeader64<Native>, base: usize) -> Option<()> {
        let into_page = segment.p_vaddr(Native) % self.page_size;
        let address = ptr::with_exposed_provenance_mut(base + (segment.p_vaddr(Native) - into_page) as usize);
        let length = (into_page + segment.p_filesz(Native)) as usize;
        let offset = self.library_offset + segment.p_offset(Native) - into_page;
        let is_code = segment.p_flags(Native) & elf::PF_X != 0;
        let protection = if is_code { libc::PROT_READ | libc::PROT_EXEC } else { libc::PROT_READ };
        let flags = libc::MAP_PRIVATE | libc::MAP_FIXED;
        // SAFETY: this replaces the pages that the loader has mapped for the segment, and no others.
        let mapped = unsafe { libc::mmap(address, length, protection, flags, self.file.as_raw_fd(), offset as _) };
        (mapped == address).then_some(())
    }
}

/// The tables that describe a library's file.
struct Layout {
    bytes: &'static [u8],
    /// The length of the file's header and the table of segments, which follows it.
    headers_length: usize,
    segments: &'static [ProgramHeader64<Native>],
    sections: &'static [SectionHeader64<Native>],
    dynamic: &'static [Dyn64<Native>],
}

impl Layout {
    fn of(bytes: &'static [u8]) -> Option<Self> {
        let header = FileHeader64::<Native>::parse(bytes).ok()?;
        let segments = header.program_headers(Native, bytes).ok()?;
        let sections = header.section_headers(Native, bytes).ok().filter(|sections| !sections.is_empty())?;
        let dynamic = segments.iter().find_map(|segment| segment.dynamic(Native, bytes).ok()?)?;
        let headers_length = header.e_phoff(Native) as usize + size_of_val(segments);
        Some(Self { bytes, headers_length, segments, sections, dynamic })
    }

    fn read_only_segments(&self) -> impl Iterator<Item = &ProgramHeader64<Native>> {
        let loaded = self.segments.iter().filter(|segment| segment.p_type(Native) == elf::PT_LOAD);
        loaded.filter(|segment| segment.p_flags(Native) & elf::PF_W == 0)
    }

    /// Writes the headers, the tables for linking and the writable data, each at its place. The rest stays a gap.
    fn write_parts_for_loader(&self, copy: &File) -> Option<()> {
        copy.set_len(self.bytes.len() as u64).ok()?;
        copy.write_all_at(&self.bytes[..self.headers_length], 0).ok()?;
        let is_call = |entry: &Dyn64<Native>| entry.tag32(Native).is_some_and(|tag| CALLS_BY_LOADER.contains(&tag));
        let without_calls: Vec<_> = self.dynamic.iter().copied().filter(|entry| !is_call(entry)).collect();
        for section in self.sections {
            let has_flag = |flag: u32| section.sh_flags(Native) & u64::from(flag) != 0;
            let content = match section.sh_type(Native) {
                _ if !has_flag(elf::SHF_ALLOC) => continue,
                elf::SHT_PROGBITS | elf::SHT_X86_64_UNWIND if !has_flag(elf::SHF_WRITE) => continue,
                elf::SHT_DYNAMIC => object::bytes_of_slice(&without_calls),
                _ => section.data(Native, self.bytes).ok()?,
            };
            copy.write_all_at(content, section.sh_offset(Native)).ok()?;
        }
        Some(())
    }

    /// Does what the loader was kept from doing.
    ///
    /// # Safety
    /// The library is loaded at `base`, whole and relocated.
    unsafe fn run_initialisers(&self, base: usize) {
        let value = |tag| {
            let entry = self.dynamic.iter().find(|entry| entry.tag32(Native) == Some(tag))?;
            Some(entry.d_val(Native) as usize)
        };
        let address = |tag| Some(ptr::with_exposed_provenance::<c_void>(base + value(tag)?));
        let count = value(elf::DT_INIT_ARRAYSZ).unwrap_or(0) / size_of::<Initialiser>();
        let empty_list = const { &ptr::null() };
        // SAFETY: by the ELF format, these entries locate a function and an array of functions of this type.
        unsafe {
            let first = address(elf::DT_INIT).map(|code| std::mem::transmute::<*const c_void, Initialiser>(code));
            let others = address(elf::DT_INIT_ARRAY).map(|array| std::slice::from_raw_parts(array.cast(), count));
            for initialise in first.iter().chain(others.unwrap_or_default()) {
                initialise(0, empty_list, empty_list);
            }
        }
    }
}

/// A library that the system's loader has opened. Dropping this unloads it.
struct Loaded {
    handle: *mut c_void,
    /// What the addresses in the library's file count from.
    base: usize,
}

impl Loaded {
    /// # Safety
    /// The file is sound to load.
    unsafe fn open(path: &Path) -> Option<Self> {
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: as the caller promised. `dlinfo` gives the library's `link_map`, whose first field is the base.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL).as_mut()?;
            let mut loaded = Self { handle, base: 0 };
            let mut link_map = ptr::null::<usize>();
            libc::dlinfo(loaded.handle, libc::RTLD_DI_LINKMAP, (&raw mut link_map).cast());
            loaded.base = *link_map.as_ref()?;
            Some(loaded)
        }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and nothing of the library has been used.
        unsafe { libc::dlclose(self.handle) };
    }
}
