//! A child process that a test may harm.

use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use crate::eventually;

/// A child process, killed when dropped.
#[derive(Debug)]
pub struct Process(Child);

impl Process {
    /// Starts the command.
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("{:?} did not start: {error}", command.get_program())))
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// The child, for its pipes.
    pub fn child(&mut self) -> &mut Child {
        &mut self.0
    }

    /// Ends it with SIGKILL, and waits until it is gone.
    pub fn kill(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }

    /// Freezes it with SIGSTOP.
    pub fn pause(&mut self) {
        self.signal("STOP");
    }

    /// Lets it go on, with SIGCONT.
    pub fn resume(&mut self) {
        self.signal("CONT");
    }

    /// Asks it to stop, with SIGTERM. [`wait`](Self::wait) tells how it went.
    pub fn terminate(&mut self) {
        self.signal("TERM");
    }

    /// How it ended, if it has.
    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().unwrap()
    }

    /// Waits for it to end. Panics after `limit`.
    pub async fn wait(&mut self, limit: Duration) -> ExitStatus {
        eventually("the process ends", limit, async || self.exited().is_some()).await;
        self.0.wait().unwrap()
    }

    fn signal(&mut self, signal: &str) {
        // Once it has been reaped, its id may be another process's.
        if self.exited().is_none() {
            let sent = Command::new("kill").args(["-s", signal, &self.id().to_string()]).status().unwrap();
            assert!(sent.success(), "SIG{signal} was not sent");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
