//! Runs the real binary in a folder of its own.

pub mod service;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Once;

use serde_json::Value;
use tempfile::TempDir;

pub const MAIL: &str = "From: Ana <ana@example.com>\nTo: help@shop.example\nSubject: Refund\n\nPlease refund order 55107.\n";

/// One home for all tests, so that each component is compiled once.
pub fn shared_home() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("home")
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A working folder that holds `a.eml`.
pub struct Desk {
    folder: TempDir,
    home: PathBuf,
}

/// What a command did.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Desk {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), home: shared_home() }.with("a.eml", MAIL)
    }

    /// With a journal of its own in `home`, and the compiled code that all tests share.
    pub fn at_home(self) -> Self {
        static KEY_IS_MADE: Once = Once::new();
        KEY_IS_MADE.call_once(|| _ = Desk::new().run("read a.eml").output());
        let home = self.path("home");
        std::fs::create_dir(&home).unwrap();
        std::fs::copy(shared_home().join("cache.key"), home.join("cache.key")).unwrap();
        std::os::unix::fs::symlink(shared_home().join("cache"), home.join("cache")).unwrap();
        Self { home, ..self }
    }

    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(name, content);
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `program`, started in this folder with the tests' environment.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .env("LAZARET_HOME", &self.home)
            .env_remove("LAZARET_TOKEN")
            .env_remove("LAZARET_LOG");
        command.env("LAZARET", env!("CARGO_BIN_EXE_lazaret"));
        command
    }

    /// `lazaret`, with arguments that are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_lazaret"));
        command.args(arguments.split_whitespace());
        command
    }

    pub fn lazaret(&self, arguments: &str) -> Ran {
        ran(&mut self.command(arguments), b"")
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.lazaret(&format!("run {arguments}"))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Replaces text that must be in the file.
    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        says(&self.read(name), old);
        self.write(name, self.read(name).replace(old, new));
    }
}

pub fn ran(command: &mut Command, stdin: &[u8]) -> Ran {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // A program that needs no input may have ended already.
    let written = child.stdin.take().unwrap().write_all(stdin);
    assert!(written.err().is_none_or(|error| error.kind() == std::io::ErrorKind::BrokenPipe));
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
    assert!(!stderr.contains("panicked"), "{stderr}");
    Ran { code: status.code().unwrap(), stdout, stderr }
}

impl Ran {
    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The only result.
    #[track_caller]
    pub fn line(&self) -> Value {
        let [line] = self.lines().try_into().unwrap_or_else(|_| panic!("not one result: {self:?}"));
        line
    }

    /// The only result's output.
    #[track_caller]
    pub fn output(&self) -> Value {
        assert_eq!(self.code, 0, "{self:?}");
        self.line()["output"].take()
    }

    /// The only result's message, once its status and code are as given.
    #[track_caller]
    pub fn ended(&self, status: &str, code: &str) -> String {
        let line = self.line();
        let found = (
            self.code,
            line["status"].as_str(),
            line["error"]["code"].as_str(),
            line.get("output"),
        );
        assert_eq!(found, (1, Some(status), Some(code), None), "{self:?}");
        line["error"]["message"].as_str().unwrap().to_owned()
    }

    /// Asserts the exit code, and that each of `phrases` was said on one stream or the other.
    #[track_caller]
    pub fn exited(self, code: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.code, code, "{self:?}");
        let said = format!("{}{}", self.stdout, self.stderr);
        phrases.iter().for_each(|phrase| says(&said, phrase));
        self
    }

    /// Asserts that the command did no work, and said each of `phrases`.
    #[track_caller]
    pub fn refused(&self, phrases: &[&str]) {
        assert_eq!((self.code, self.stdout.as_str()), (2, ""), "{self:?}");
        phrases.iter().for_each(|phrase| says(&self.stderr, phrase));
    }
}

#[track_caller]
pub fn says(text: &str, phrase: &str) {
    assert!(text.contains(phrase), "`{phrase}` is not in: {text}");
}

/// One string from each value, or `-` where it has none.
pub fn column(lines: &[Value], pointer: &str) -> Vec<String> {
    lines
        .iter()
        .map(|line| line.pointer(pointer).and_then(Value::as_str).unwrap_or("-").to_owned())
        .collect()
}

/// A loopback address that refuses connections. Its port stays bound, so no other program can answer there.
pub fn closed_address() -> std::net::SocketAddr {
    static SOCKET: std::sync::LazyLock<tokio::net::TcpSocket> = std::sync::LazyLock::new(|| {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        socket
    });
    SOCKET.local_addr().unwrap()
}
