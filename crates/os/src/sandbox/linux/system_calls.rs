//! The seccomp filter, which refuses the system calls that lead out of a sandbox and that Landlock does not check.

use std::collections::BTreeMap;
use std::io;

use landlock::ABI;
use nix::errno::Errno;
use nix::libc;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use crate::system;

const ALWAYS_REFUSED: [libc::c_long; 22] = [
    // io_uring opens sockets without the calls that this filter sees.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // The kernel's keyrings hold the user's secrets.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // These can watch other processes.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    // These reach the memory, queues and semaphores that the user's other processes share.
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgctl,
    libc::SYS_msgget,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_semctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
    // The kernel's log may tell of anything.
    libc::SYS_syslog,
];

/// The calls that send a signal, each with the position of the signal among its arguments.
const SIGNAL_CALLS: [(libc::c_long, u8); 6] = [
    (libc::SYS_kill, 1),
    (libc::SYS_pidfd_send_signal, 1),
    (libc::SYS_rt_sigqueueinfo, 1),
    (libc::SYS_rt_tgsigqueueinfo, 2),
    (libc::SYS_tgkill, 2),
    (libc::SYS_tkill, 1),
];
/// The commands that name the process to which a descriptor sends its signals.
const OWNER_COMMANDS: [(libc::c_long, i32); 4] = {
    const F_SETOWN_EX: i32 = 15;
    const FIOSETOWN: i32 = 0x8901;
    const SIOCSPGRP: i32 = 0x8902;
    [
        (libc::SYS_fcntl, libc::F_SETOWN),
        (libc::SYS_fcntl, F_SETOWN_EX),
        (libc::SYS_ioctl, FIOSETOWN),
        (libc::SYS_ioctl, SIOCSPGRP),
    ]
};
/// The bits of a socket's type that are no flags.
const SOCKET_TYPE_MASK: u64 = 0xf;

pub struct Filter(BpfProgram);

impl Filter {
    pub fn build(network: bool, landlock: ABI) -> io::Result<Self> {
        // Nothing in a policy can make this fail.
        let program = compile(network, landlock).map_err(|_| io::ErrorKind::Unsupported)?;
        Ok(Self(refuse_x32_calls().into_iter().chain(program).collect()))
    }

    /// Binds this process to the filter. It makes only system calls.
    pub fn enforce(&self) -> nix::Result<()> {
        seccompiler::apply_filter(&self.0).map_err(|_| Errno::last())
    }
}

fn compile(network: bool, landlock: ABI) -> Result<BpfProgram, BackendError> {
    let mut refused = Refusals::default();
    for call in ALWAYS_REFUSED {
        refused.0.insert(call, Vec::new());
    }
    refused.sockets(network, landlock >= ABI::V9)?;
    refused.changes_of_limits()?;
    if landlock < ABI::V6 {
        refused.signals()?;
    }
    let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    SeccompFilter::new(refused.0, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}

/// For each call, the rules of which one has to match for it to be refused. Without any, it always is.
#[derive(Default)]
struct Refusals(BTreeMap<libc::c_long, Vec<SeccompRule>>);

impl Refusals {
    fn add(&mut self, call: libc::c_long, conditions: Vec<SeccompCondition>) -> Result<(), BackendError> {
        self.0.entry(call).or_default().push(SeccompRule::new(conditions)?);
        Ok(())
    }

    fn sockets(&mut self, network: bool, landlock_checks_unix_sockets: bool) -> Result<(), BackendError> {
        let mut families = vec![libc::AF_NETLINK];
        if network {
            families.extend([libc::AF_INET, libc::AF_INET6]);
        }
        if landlock_checks_unix_sockets {
            families.push(libc::AF_UNIX);
        } else {
            // Pairs stay, as runtimes use them for pipes. But one for datagrams could also send to any other socket.
            for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
                self.add(libc::SYS_socketpair, vec![integer(1, MaskedEq(SOCKET_TYPE_MASK), kind)?])?;
            }
        }
        let is_other_family = families.into_iter().map(|family| integer(0, Ne, family)).collect::<Result<_, _>>()?;
        self.add(libc::SYS_socket, is_other_family)?;
        self.add(libc::SYS_socketpair, vec![integer(0, Ne, libc::AF_UNIX)?])?;
        // Of netlink, only the part that lists the machine's addresses stays. Node fails without it.
        self.add(libc::SYS_socket, vec![integer(0, Eq, libc::AF_NETLINK)?, integer(2, Ne, libc::NETLINK_ROUTE)?])
    }

    /// A process must keep its mark, and could end another one by lowering that one's limit on CPU time.
    fn changes_of_limits(&mut self) -> Result<(), BackendError> {
        let mark = system::MARK_LIMIT as i32;
        let has_new_limit = SeccompCondition::new(2, SeccompCmpArgLen::Qword, Ne, 0)?;
        self.add(SYS_SETRLIMIT, vec![integer(0, Eq, mark)?])?;
        self.add(libc::SYS_prlimit64, vec![integer(1, Eq, mark)?, has_new_limit.clone()])?;
        self.add(libc::SYS_prlimit64, vec![integer(0, Ne, 0)?, has_new_limit])
    }

    /// A filter cannot tell the sandbox's processes from others. Signal 0 stays, as it only asks whether one exists.
    fn signals(&mut self) -> Result<(), BackendError> {
        for (call, position) in SIGNAL_CALLS {
            self.add(call, vec![integer(position, Ne, 0)?])?;
        }
        for (call, command) in OWNER_COMMANDS {
            self.add(call, vec![integer(1, Eq, command)?])?;
        }
        Ok(())
    }
}

/// The `libc` crate lacks this number for some processors.
const SYS_SETRLIMIT: libc::c_long = if cfg!(target_arch = "x86_64") { 160 } else { 164 };

/// Compares an argument of type `int`, of which the kernel ignores the upper half.
fn integer(position: u8, comparison: SeccompCmpOp, value: i32) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(position, SeccompCmpArgLen::Dword, comparison, value.cast_unsigned().into())
}

/// On x86-64 each call has a second number, for x32 programs, which `seccompiler` would let through.
fn refuse_x32_calls() -> [sock_filter; 3] {
    use libc::{BPF_ABS, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    const FIRST_X32_NUMBER: u32 = 0x4000_0000;
    let instruction = |code: u32, skip_if_false, k| sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k };
    [
        instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        instruction(BPF_JMP | BPF_JGE, 1, FIRST_X32_NUMBER),
        instruction(BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS.cast_unsigned()),
    ]
}
