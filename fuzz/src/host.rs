//! Plays a host program's side of the protocol, in this process.

use std::{
    mem,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
    path::Path,
};

use corefield::RunOptions;
use corefield_host::HostOptions;

/// The size of a request before its payload.
pub const HEADER_BYTES: usize = 52;
/// The number of the call that `e_init` makes.
pub const HELLO: u32 = 0;
/// The number of the call that `e_load` makes.
pub const LOAD: u32 = 6;
/// The most packets that a socket is sure to hold.
pub const MAX_PACKETS: usize = 24;

/// The request that `e_init` sends with this HDF file.
pub fn hello(hdf: &Path) -> Vec<u8> {
    let header = [HELLO, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0].map(u32::to_le_bytes);
    [header.as_flattened(), hdf.as_os_str().as_encoded_bytes()].concat()
}

/// Queues `packets` on a new socket, and lets the simulator serve them all.
pub fn serve(packets: &[Vec<u8>]) {
    // SAFETY: both descriptors are new, and each length is at most that of the data beside it.
    let (listener, _client) = unsafe {
        let open = || {
            let fd = libc::socket(libc::AF_UNIX, libc::SOCK_SEQPACKET, 0);
            assert!(fd >= 0);
            OwnedFd::from_raw_fd(fd)
        };
        let (listener, client) = (open(), open());
        let mut address: libc::sockaddr_un = mem::zeroed();
        address.sun_family = libc::AF_UNIX as _;
        let (mut size, family_only) = (size_of_val(&address) as _, size_of::<u16>() as _);
        let address = (&raw mut address).cast();
        // With no name given, the kernel picks a free one.
        assert_eq!(libc::bind(listener.as_raw_fd(), address, family_only), 0);
        assert_eq!(libc::listen(listener.as_raw_fd(), 1), 0);
        assert_eq!(libc::getsockname(listener.as_raw_fd(), address, &mut size), 0);
        assert_eq!(libc::connect(client.as_raw_fd(), address, size), 0);
        for packet in packets {
            let (start, len) = (packet.as_ptr().cast(), packet.len());
            assert!(libc::send(client.as_raw_fd(), start, len, libc::MSG_DONTWAIT) >= 0);
        }
        libc::shutdown(client.as_raw_fd(), libc::SHUT_WR);
        (listener, client)
    };
    let mut run = RunOptions::default();
    run.max_cycles = Some(1_000_000);
    let _ = corefield_host::serve(listener, &HostOptions::new(run, crate::epiphany::interpreter()));
}
