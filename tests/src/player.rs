//! A running `player`, from outside.

use crate::{Cue, Event, Role};
use ackord_testkit::Process;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

/// How many lines of its log are kept.
const TAIL: usize = 15;

/// A player's process, and what it has said. It is killed when dropped, and shows its log if that is by a panic.
pub struct Player {
    /// The process, for signals.
    pub process: Process,
    program: PathBuf,
    role: Role,
    cue: Option<Cue>,
    heard: Arc<Mutex<Heard>>,
}

#[derive(Default)]
struct Heard {
    events: Vec<Event>,
    log: VecDeque<String>,
}

/// What a process holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Resident memory, in MiB.
    pub memory: usize,
    /// Open files, sockets included.
    pub files: usize,
    /// Threads.
    pub threads: usize,
}

impl Usage {
    /// That of the process with this id, if it is alive.
    pub fn of(process: u32) -> Option<Self> {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let field =
            |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
        let (kibibytes, threads): (usize, _) = (field("VmRSS:")?, field("Threads:")?);
        Some(Self {
            memory: kibibytes >> 10,
            files: std::fs::read_dir(format!("/proc/{process}/fd")).ok()?.count(),
            threads,
        })
    }
}

impl Player {
    /// Starts `program` in this role.
    pub fn start(program: impl Into<PathBuf>, role: Role) -> Self {
        let (program, heard) = (program.into(), Arc::<Mutex<Heard>>::default());
        let (output, writer) = std::io::pipe().unwrap();
        let process = Process::spawn(
            Command::new(&program)
                .arg(serde_json::to_string(&role).unwrap())
                // An abort may leave a core file.
                .current_dir(std::env::temp_dir())
                .stdin(Stdio::piped())
                .stdout(writer.try_clone().unwrap())
                .stderr(writer),
        );
        let ear = heard.clone();
        std::thread::spawn(move || {
            BufReader::new(output).lines().map_while(Result::ok).for_each(|line| ear.lock().hear(line))
        });
        Self { process, program, role, cue: None, heard }
    }

    /// Ends it with SIGKILL, and starts another in the same role and with the same last cue.
    pub fn restart(&mut self) {
        self.process.kill();
        let cue = self.cue;
        *self = Self::start(&self.program, self.role.clone());
        cue.into_iter().for_each(|cue| self.cue(cue));
    }

    /// Gives it a cue. One that has exited misses it.
    pub fn cue(&mut self, cue: Cue) {
        self.cue = Some(cue);
        let _ = writeln!(self.process.child().stdin.as_mut().unwrap(), "{}", serde_json::to_string(&cue).unwrap());
    }

    /// How often it has said this.
    pub fn count(&self, event: &Event) -> usize {
        self.heard.lock().events.iter().filter(|said| *said == event).count()
    }

    /// What `pick` makes of the latest event that it takes.
    pub fn latest<T>(&self, pick: impl Fn(&Event) -> Option<T>) -> Option<T> {
        self.heard.lock().events.iter().rev().find_map(pick)
    }

    /// The part and the reason of each problem that its health shows now.
    pub fn problems(&self) -> Vec<(String, String)> {
        self.latest(|event| if let Event::Health(problems) = event { Some(problems.clone()) } else { None })
            .unwrap_or_default()
    }

    /// The end of its log.
    pub fn log(&self) -> String {
        self.heard.lock().log.make_contiguous().join("\n")
    }
}

impl Heard {
    fn hear(&mut self, line: String) {
        match serde_json::from_str(&line) {
            Ok(event) => self.events.push(event),
            Err(_) => self.log.push_back(line),
        }
        if self.log.len() > TAIL {
            self.log.pop_front();
        }
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let (exit, Role { queue, relay, handler, .. }) = (self.process.exited(), &self.role);
            let state =
                format!("relay: {relay}, handler: {handler:?}, exit: {exit:?}, problems: {:?}", self.problems());
            eprintln!("--- a player on {queue} ({state})\n{}", self.log());
        }
    }
}
