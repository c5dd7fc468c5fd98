//! Packet sockets in Linux's abstract namespace, which leave no file behind.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::retry_on_intr as retry,
    net::{
        self, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags,
    },
};

pub(crate) struct Socket(pub OwnedFd);

impl Socket {
    /// A listening socket, and the free name that the kernel has picked for it.
    pub fn listen() -> io::Result<(Self, String)> {
        let (family, kind) = (net::AddressFamily::UNIX, net::SocketType::SEQPACKET);
        let socket = net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?;
        net::bind(&socket, &SocketAddrUnix::new_unnamed())?;
        net::listen(&socket, i32::MAX)?;
        let address = SocketAddrUnix::try_from(net::getsockname(&socket)?)?;
        let name = String::from_utf8_lossy(address.abstract_name().unwrap_or_default());
        Ok((Self(socket), name.into_owned()))
    }

    /// The next connection and its process id, or `None` if another user made it.
    pub fn accept(&self) -> io::Result<Option<(Self, i32)>> {
        let socket = retry(|| net::accept_with(&self.0, SocketFlags::CLOEXEC))?;
        let Ok(peer) = net::sockopt::socket_peercred(&socket) else { return Ok(None) };
        // A run script may have started the host under sudo.
        let is_trusted = peer.uid == rustix::process::geteuid() || peer.uid.is_root();
        Ok(is_trusted.then(|| (Self(socket), peer.pid.as_raw_pid())))
    }

    /// Whether a packet is waiting, or the other end has gone.
    pub fn is_readable(&self) -> bool {
        wait_for(&[self.0.as_fd()], Duration::ZERO).map_or(true, |is_ready| is_ready[0])
    }

    /// The next packet, or `None` once the other end has gone.
    pub fn receive<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let (size, _) = retry(|| net::recv(&self.0, &mut *buffer, net::RecvFlags::empty())).ok()?;
        (size > 0).then(|| &buffer[..size])
    }

    /// Sends a packet, perhaps with two descriptors. A host has one call under way at a time, so
    /// this need never wait.
    pub fn send(&self, packet: &[u8], fds: Option<[BorrowedFd<'_>; 2]>) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        fds.iter().for_each(|fds| _ = control.push(SendAncillaryMessage::ScmRights(fds)));
        let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
        retry(|| net::sendmsg(&self.0, &[IoSlice::new(packet)], &mut control, flags))?;
        Ok(())
    }
}

/// Waits until one of `fds` can be read or has closed, and says which can.
pub(crate) fn wait_for(fds: &[BorrowedFd<'_>], timeout: Duration) -> io::Result<Vec<bool>> {
    let mut entries: Vec<_> = fds.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    retry(|| poll(&mut entries, timeout.try_into().ok().as_ref()))?;
    Ok(entries.iter().map(|entry| !entry.revents().is_empty()).collect())
}
