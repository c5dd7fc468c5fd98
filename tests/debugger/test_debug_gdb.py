"""`--gdb`, with the packets that the vendor's GDB sends."""

import contextlib
import re
import socket
import subprocess
from collections.abc import Iterator

from debug_support import COREFIELD, build, corefield, shell

PC = 66
THREADS = [0x808, 0x809, 0x848, 0x849]


def symbol(program: str, name: str) -> int:
    return int(re.findall(rf"(\w+) \w {name}$", shell(f"e-nm {program}"), re.MULTILINE)[0], 16)


class Gdb:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stderr
        host, port = process.stderr.readline().split()[-1].split(":")
        assert host == "127.0.0.1"
        self.process, self.socket = process, socket.create_connection((host, int(port)), 30)
        self.features = self.ask("qSupported:swbreak+")

    def send(self, body: str) -> None:
        self.socket.sendall(f"${body}#{sum(body.encode()) % 256:02x}".encode())

    def hear(self) -> str:
        received = b""
        while not (packet := re.search(rb"\$(.*)#(..)", received)):
            byte = self.socket.recv(1)
            assert byte, received
            received += byte
        assert sum(packet[1]) % 256 == int(packet[2], 16)
        return packet[1].decode()

    def ask(self, body: str) -> str:
        self.send(body)
        return self.hear()

    def word(self, body: str) -> int:
        return int.from_bytes(bytes.fromhex(self.ask(body)), "little")

    def stop(self, body: str) -> int:
        """Resumes, and gives the thread that stops."""
        return int(re.findall(r"^T05thread:(\w+);", self.ask(body))[0], 16)

    def end(self) -> tuple[int, str, str]:
        output, errors = self.process.communicate(timeout=30)
        return self.process.returncode, output, errors


@contextlib.contextmanager
def connect(command: str, *words: str) -> Iterator[Gdb]:
    line, pipe = [COREFIELD, command, "--gdb", "0", *words], subprocess.PIPE
    with subprocess.Popen(line, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            gdb = Gdb(process)
            with gdb.socket:
                yield gdb
        finally:
            process.kill()


def test_threads_registers_and_memory() -> None:
    program = build("mesh")
    churn, mailbox = symbol(program, "churn"), symbol(program, "mailbox")
    with connect("run", program, "--cores", "2x2") as gdb:
        assert [int(id, 16) for id in gdb.ask("qfThreadInfo")[1:].split(",")] == THREADS
        assert gdb.ask(f"Z0,{churn:x},2") == "OK"
        thread = gdb.stop("vCont;c")
        registers = memoryview(bytes.fromhex(gdb.ask("g"))).cast("I")
        assert (len(registers), registers[PC], registers[101]) == (106, churn, thread)
        assert registers[0] == THREADS.index(thread)
        assert gdb.ask("P28=78563412") == "OK" and gdb.word("p28") == 0x12345678
        assert gdb.ask("Hg849") == "OK" and gdb.ask(f"M{mailbox:x},4:07000000") == "OK"
        assert gdb.ask("Hg808") == "OK" and gdb.word(f"m{mailbox:x},4") == 0
        assert gdb.word(f"m{0x84900000 + mailbox:x},4") == 7
        assert gdb.ask("m40000000,4").startswith("E")
        assert gdb.ask("vKill;1") == "OK"
        assert gdb.end()[:2] == (1, "")


def test_no_core_slips_past_a_breakpoint_that_gdb_has_lifted() -> None:
    """The breakpoint is on a TESTSET, which ends its core's turn, so the others run meanwhile."""
    program = build("mesh")
    listing = shell(f"e-objdump -d {program}")
    loads = re.findall(r"(\w+):\t(\w+ \w* ?)\s+testset", listing)
    address, size = int(loads[0][0], 16), len(loads[0][1].replace(" ", "")) // 2
    plain = corefield("run", program, "--cores", "2x2")
    with connect("run", program, "--cores", "2x2") as gdb:
        gdb.ask(f"Z0,{address:x},2")
        seen = []
        while len(seen) < 4:
            seen.append(gdb.stop("vCont;c"))
            assert gdb.word(f"p{PC:x}") == address
            gdb.ask(f"z0,{address:x},2")
            gdb.ask(f"Z0,{address + size:x},2")
            assert gdb.stop(f"vCont;c:{seen[-1]:x}") == seen[-1]
            assert gdb.word(f"p{PC:x}") == address + size
            gdb.ask(f"z0,{address + size:x},2")
            gdb.ask(f"Z0,{address:x},2")
        assert gdb.ask("D") == "OK"
        assert gdb.end() == (0, plain.stdout, plain.stderr)
    commands = f"break *{address}\n" + "continue\n" * 4
    ours = corefield("debug", program, "--cores", "2x2", script=commands).stdout
    assert seen == [int(id, 16) for id in re.findall(r"^core (\w+)", ours, re.MULTILINE)]


def test_watchpoints_and_reverse_execution() -> None:
    program = build("mesh")
    mailbox = 0x80900000 + symbol(program, "mailbox")
    with connect("run", program, "--cores", "2x2") as gdb:
        assert "ReverseContinue+" in gdb.features and gdb.ask(f"Z2,{mailbox:x},4") == "OK"
        assert gdb.ask("vCont;c") == f"T05thread:0809;watch:{mailbox:x};"
        assert gdb.word(f"m{mailbox:x},4") == 42
        assert "watch:" in gdb.ask("bc") and gdb.word(f"m{mailbox:x},4") == 0
        assert "replaylog:begin" in gdb.ask("bc")
        gdb.ask(f"z2,{mailbox:x},4")
        gdb.stop("vCont;s:808")
        before = gdb.ask("g")
        assert gdb.stop("vCont;s:808") == 0x808 and gdb.ask("g") != before
        assert gdb.stop("bs") == 0x808 and gdb.ask("g") == before
        assert gdb.ask("vCont;c") == "W00" and gdb.end()[0] == 0


def test_faults_are_signals_and_an_endless_run_can_be_interrupted() -> None:
    with connect("run", build("faults"), "--", "wild") as gdb:
        assert gdb.ask("vCont;c").startswith("T0b") and gdb.ask("vCont;C0b") == "X0b"
        status, _, errors = gdb.end()
        assert status == 1 and "unmapped address 0x40000000" in errors
    with connect("run", build("faults"), "--", "endless") as gdb:
        gdb.send("vCont;c")
        gdb.socket.sendall(b"\x03")
        assert gdb.hear().startswith("T02")


def test_under_a_host_program() -> None:
    device = build("doubler")
    with connect("host", "--", build("asker"), device) as gdb:
        assert "Reverse" not in gdb.features and gdb.ask("Z2,6000,4") == "OK"
        assert gdb.stop("vCont;c") == 0x809 and gdb.word("m6000,4") == 42
        assert gdb.ask("vCont;c") == "W00" and gdb.end()[:2] == (0, "answer 42\n")


def test_a_taken_port_and_a_stranger_are_refused() -> None:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = corefield("run", build("calls"), "--gdb", taken.getsockname()[1])
    assert result.returncode == 1 and "cannot listen on port" in result.stderr
    with connect("run", build("calls")) as gdb:
        gdb.socket.sendall(b"GET / HTTP/1.1\r\n\r\n")
        status, output, errors = gdb.end()
        assert (status, output) == (1, "") and "talk with GDB has broken down" in errors
