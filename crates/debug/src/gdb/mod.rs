//! GDB's remote protocol, as the vendor's e-server spoke it: each core is a thread.

mod registers;
mod running;
mod target;

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufWriter, Read, Write},
    time::Duration,
};

use corefield_fabric::interrupt;
use gdbstub::{
    conn::Connection,
    stub::{
        DisconnectReason, GdbStub, MultiThreadStopReason,
        state_machine::GdbStubStateMachine as Stub,
    },
};
use target::GdbTarget;

use crate::{
    Debugger, Error, Result,
    debugger::POLL_INTERVAL,
    inbox::{Inbox, Received},
    refuse,
};

/// The byte with which GDB asks a run to stop.
const INTERRUPT: u8 = 3;
/// The most bytes that GDB may send while the run is going.
const MAX_PENDING_BYTES: usize = 1 << 20;

struct Output<W: Write>(BufWriter<W>);

impl<W: Write> Connection for Output<W> {
    type Error = io::Error;

    fn write(&mut self, byte: u8) -> io::Result<()> {
        self.0.write_all(&[byte])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn read_some(input: &mut dyn BufRead) -> Result<Option<Vec<u8>>> {
    let bytes = input.fill_buf()?.to_vec();
    input.consume(bytes.len());
    Ok((!bytes.is_empty()).then_some(bytes))
}

/// Serves one GDB. If it detaches, the run goes on to its end.
pub fn serve(
    mut debugger: Debugger,
    input: impl Read + Send + 'static,
    output: impl Write,
) -> Result {
    debugger.wait(interrupt::requested)?;
    let (inbox, mut pending) = (Inbox::new(input, read_some)?, VecDeque::new());
    let mut chip = GdbTarget::new(debugger)?;
    let broken = |cause| Error::new(format!("the talk with GDB has broken down: {cause}"));
    let mut stub = GdbStub::new(Output(BufWriter::new(output)))
        .run_state_machine(&mut chip)
        .map_err(broken)?;
    let hear = |pending: &mut VecDeque<u8>, timeout| {
        match inbox.take(timeout)? {
            Received::Message(_) if pending.len() > MAX_PENDING_BYTES => {
                refuse!("GDB has sent too much")
            }
            Received::Message(bytes) => pending.extend(bytes),
            Received::NoneYet => {}
            Received::Closed => refuse!("GDB closed the connection, so the run has been ended"),
        }
        Ok(())
    };
    while !interrupt::requested() {
        let next = match stub {
            Stub::Idle(mut idle) => match pending.pop_front() {
                Some(byte) => idle.incoming_data(&mut chip, byte),
                None => {
                    idle.borrow_conn().flush()?;
                    hear(&mut pending, POLL_INTERVAL)?;
                    Ok(idle.into())
                }
            },
            Stub::Running(mut running) => {
                running.borrow_conn().flush()?;
                if let Some(reason) = chip.poll()? {
                    running.report_stop(&mut chip, reason)
                } else {
                    if let Some(at) = pending.iter().position(|&byte| byte == INTERRUPT) {
                        pending.remove(at);
                        chip.interrupt();
                    } else {
                        hear(&mut pending, Duration::ZERO)?;
                    }
                    Ok(running.into())
                }
            }
            // The run had stopped already.
            Stub::CtrlCInterrupt(late) => {
                late.interrupt_handled(&mut chip, None::<MultiThreadStopReason<u32>>)
            }
            Stub::Disconnected(mut over) => {
                if over.get_reason() == DisconnectReason::Kill {
                    // GDB expects this after `vKill`, and after `k` may have gone already.
                    let _ =
                        over.borrow_conn().0.write_all(b"$OK#9a").and(over.borrow_conn().flush());
                    return Ok(());
                }
                over.borrow_conn().flush()?;
                return if over.get_reason() == DisconnectReason::Disconnect {
                    chip.run_alone()
                } else {
                    Ok(())
                };
            }
        };
        stub = next.map_err(broken)?;
    }
    Ok(())
}
