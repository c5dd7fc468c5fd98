//! Packet sockets in Linux's abstract namespace, which leave no file behind.

use std::{
    io, mem,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
    ptr,
    time::Duration,
};

pub(crate) struct Socket(OwnedFd);

impl From<OwnedFd> for Socket {
    fn from(fd: OwnedFd) -> Self {
        Self(fd)
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Makes a system call, again if a signal interrupts it.
fn retry<T: Ord + Default>(mut call: impl FnMut() -> T) -> io::Result<T> {
    loop {
        let result = call();
        if result >= T::default() {
            return Ok(result);
        }
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
}

impl Socket {
    /// A listening socket, and the free name that the kernel has picked for it.
    pub fn listen() -> io::Result<(Self, String)> {
        let kind = libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC;
        let mut address = libc::sockaddr_un {
            sun_family: libc::AF_UNIX as libc::sa_family_t,
            sun_path: [0; 108],
        };
        let family_only = size_of_val(&address.sun_family) as libc::socklen_t;
        let mut size = size_of_val(&address) as libc::socklen_t;
        // SAFETY: the descriptor is new, and each length is at most that of `address`.
        let socket = unsafe {
            let socket = OwnedFd::from_raw_fd(retry(|| libc::socket(libc::AF_UNIX, kind, 0))?);
            let fd = socket.as_raw_fd();
            retry(|| libc::bind(fd, (&raw const address).cast(), family_only))?;
            retry(|| libc::listen(fd, libc::SOMAXCONN))?;
            retry(|| libc::getsockname(fd, (&raw mut address).cast(), &mut size))?;
            socket
        };
        let name = address.sun_path[1..].iter().take_while(|&&letter| letter != 0);
        Ok((Self(socket), name.map(|letter| char::from(letter.to_ne_bytes()[0])).collect()))
    }

    /// The next connection and its process id, or `None` if another user made it.
    pub fn accept(&self) -> io::Result<Option<(Self, i32)>> {
        let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
        let mut size = size_of_val(&peer) as libc::socklen_t;
        let listener = self.0.as_raw_fd();
        // SAFETY: the descriptor is new, and `size` is the size of `peer`.
        let (socket, user) = unsafe {
            let flags = libc::SOCK_CLOEXEC;
            let fd = retry(|| libc::accept4(listener, ptr::null_mut(), ptr::null_mut(), flags))?;
            let socket = Self(OwnedFd::from_raw_fd(fd));
            let peer = (&raw mut peer).cast();
            retry(|| libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, peer, &mut size))?;
            (socket, libc::geteuid())
        };
        // A run script may have started the host under sudo.
        Ok((peer.uid == user || peer.uid == 0).then_some((socket, peer.pid)))
    }

    /// Whether a packet is waiting, or the other end has gone.
    pub fn is_readable(&self) -> bool {
        wait_for(&[self.as_fd()], Duration::ZERO).map_or(true, |is_ready| is_ready[0])
    }

    /// The next packet, or `None` once the other end has gone.
    pub fn receive<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let (start, len) = (buffer.as_mut_ptr().cast(), buffer.len());
        // SAFETY: the kernel writes at most `len` bytes.
        let size = retry(|| unsafe { libc::recv(self.0.as_raw_fd(), start, len, 0) }).ok()?;
        (size > 0).then(|| &buffer[..size.cast_unsigned()])
    }

    /// Sends a packet, perhaps with two descriptors. A host has one call under way at a time, so
    /// this need never wait.
    pub fn send(&self, packet: &[u8], fds: Option<[BorrowedFd<'_>; 2]>) -> io::Result<()> {
        #[repr(C)]
        struct Rights(libc::cmsghdr, [libc::c_int; 2]);

        let mut data =
            libc::iovec { iov_base: packet.as_ptr().cast_mut().cast(), iov_len: packet.len() };
        // SAFETY: both are plain C structs, for which zero is valid.
        let (mut message, mut rights): (libc::msghdr, Rights) = unsafe { mem::zeroed() };
        message.msg_iov = &mut data;
        message.msg_iovlen = 1;
        if let Some(fds) = fds {
            rights.0.cmsg_len = size_of::<Rights>() as _;
            rights.0.cmsg_level = libc::SOL_SOCKET;
            rights.0.cmsg_type = libc::SCM_RIGHTS;
            rights.1 = fds.map(|fd| fd.as_raw_fd());
            message.msg_control = (&raw mut rights).cast();
            message.msg_controllen = size_of::<Rights>() as _;
        }
        let flags = libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT;
        // SAFETY: `message` points only at locals that outlive the call, and that it only reads.
        retry(|| unsafe { libc::sendmsg(self.0.as_raw_fd(), &message, flags) }).map(drop)
    }
}

/// Waits until one of `fds` can be read or has closed, and says which can.
pub(crate) fn wait_for(fds: &[BorrowedFd<'_>], timeout: Duration) -> io::Result<Vec<bool>> {
    let entry =
        |fd: &BorrowedFd| libc::pollfd { fd: fd.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    let mut entries: Vec<_> = fds.iter().map(entry).collect();
    let timeout =
        libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos() as _ };
    // SAFETY: the count is the length of `entries`.
    retry(|| unsafe {
        libc::ppoll(entries.as_mut_ptr(), entries.len() as libc::nfds_t, &timeout, ptr::null())
    })?;
    Ok(entries.iter().map(|entry| entry.revents != 0).collect())
}
