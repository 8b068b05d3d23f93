//! Writes a command's outputs: each whole or not at all, and never over an input.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;
use tempfile::NamedTempFile;

use super::Failure;

enum Destination {
    Stdout,
    /// A device or a pipe, which cannot be replaced.
    Stream,
    /// With every link resolved.
    File(PathBuf),
}

/// Fails as `write` would for these paths, but changes nothing. It spares long work whose result could not be kept.
pub fn check_writable(paths: &[&PathBuf], inputs: &[PathBuf]) -> Result<(), Failure> {
    let outputs = Vec::from_iter(paths.iter().map(|&path| (path.clone(), Vec::new())));
    prepare(&outputs, inputs).map(drop)
}

/// Writes each path's bytes. No file is replaced until all are safely on the disk.
pub fn write(outputs: &[(PathBuf, Vec<u8>)], inputs: &[PathBuf]) -> Result<(), Failure> {
    let Prepared { staged, streams } = prepare(outputs, inputs)?;
    for (path, stream, bytes) in streams {
        if let Destination::Stdout = stream {
            print(bytes)?;
        } else {
            let written = fs::File::options().append(true).open(path).and_then(|mut open| open.write_all(bytes));
            forgive_closed_pipe(written).map_err(cannot_write(path))?;
        }
    }
    for (path, temporary, file) in staged {
        temporary.persist(file).map_err(|failed| cannot_write(path)(failed.error))?;
    }
    Ok(())
}

struct Prepared<'a> {
    /// Each temporary file, with the one that it is to replace.
    staged: Vec<(&'a Path, NamedTempFile, PathBuf)>,
    streams: Vec<(&'a Path, Destination, &'a [u8])>,
}

fn prepare<'a>(outputs: &'a [(PathBuf, Vec<u8>)], inputs: &[PathBuf]) -> Result<Prepared<'a>, Failure> {
    check_apart(outputs, inputs)?;
    let mut staged: Vec<(&Path, NamedTempFile, PathBuf)> = Vec::new();
    let mut streams = Vec::new();
    for (path, bytes) in outputs {
        match destination(path).map_err(cannot_write(path))? {
            Destination::File(file) if staged.iter().any(|(.., other)| *other == file) => {
                return Err(shared_by_two(path));
            }
            Destination::File(file) => staged.push((path, stage(&file, bytes).map_err(cannot_write(path))?, file)),
            stream => streams.push((path.as_path(), stream, bytes.as_slice())),
        }
    }
    Ok(Prepared { staged, streams })
}

/// Compares the files that exist by identity, since links, mounts and open descriptors give one many names.
fn check_apart(outputs: &[(PathBuf, Vec<u8>)], inputs: &[PathBuf]) -> Result<(), Failure> {
    let mut existing: Vec<(&Path, Handle, bool)> = Vec::new();
    for (path, _) in outputs {
        let (file, is_replaced) = match destination(path).map_err(cannot_write(path))? {
            Destination::Stdout => (Handle::stdout().ok().filter(|open| is_plain(open.as_file().metadata())), false),
            Destination::Stream => (plain_file(path), false),
            Destination::File(_) => (plain_file(path), true),
        };
        let Some(file) = file else { continue };
        // What is appended to a file is lost when the file is replaced.
        if existing.iter().any(|(_, other, other_is_replaced)| *other == file && *other_is_replaced != is_replaced) {
            return Err(shared_by_two(path));
        }
        existing.push((path, file, is_replaced));
    }
    for input in inputs.iter().filter_map(|input| plain_file(input)) {
        if let Some((path, ..)) = existing.iter().find(|(_, file, _)| *file == input) {
            return Err(Failure::Usage(format!("the output `{}` is also an input", path.display())));
        }
    }
    Ok(())
}

/// Opens only a regular file, since opening a pipe may block.
fn plain_file(path: &Path) -> Option<Handle> {
    if is_plain(fs::metadata(path)) { Handle::from_path(path).ok() } else { None }
}

fn is_plain(metadata: io::Result<fs::Metadata>) -> bool {
    metadata.is_ok_and(|found| found.is_file())
}

fn shared_by_two(path: &Path) -> Failure {
    Failure::Usage(format!("two outputs would go to `{}`", path.display()))
}

pub fn print(bytes: impl AsRef<[u8]>) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush());
    forgive_closed_pipe(written).map_err(|error| Failure::System(format!("cannot write to standard output: {error}")))
}

/// There is nowhere to report a failure of this.
pub fn print_to_stderr(text: &(impl AsRef<[u8]> + ?Sized)) {
    _ = io::stderr().write_all(text.as_ref());
}

pub fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::System(format!("cannot write `{}`: {error}", path.display()))
}

/// A reader that has seen enough, such as `head`, is no error.
fn forgive_closed_pipe(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

fn destination(path: &Path) -> io::Result<Destination> {
    if path == Path::new("-") || path == Path::new("/dev/stdout") {
        return Ok(Destination::Stdout);
    }
    // These may lead to a plain file, but one that somebody has open.
    if ["/dev/stderr", "/dev/fd", "/proc"].iter().any(|open| path.starts_with(open)) {
        return Ok(Destination::Stream);
    }
    match fs::metadata(path) {
        Ok(found) if found.is_file() => path.canonicalize().map(Destination::File),
        Ok(found) if found.is_dir() => Err(ErrorKind::IsADirectory.into()),
        Ok(_) => Ok(Destination::Stream),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        Err(error) => {
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
            let names_folder = path.to_string_lossy().ends_with(std::path::is_separator);
            let (Some(name), false) = (path.file_name(), names_folder) else { return Err(error) };
            match fs::read_link(path) {
                Ok(dangling) => destination(&folder.join(dangling)),
                Err(_) => Ok(Destination::File(folder.canonicalize()?.join(name))),
            }
        }
    }
}

/// Writes a temporary file beside `file`, which a rename can then put in its place.
fn stage(file: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    // Made as any new file is, so that it has the usual permissions.
    let create = |path: &Path| fs::File::create_new(path);
    let mut temporary = tempfile::Builder::new().prefix(".cmmc").make_in(file.parent().unwrap_or(file), create)?;
    temporary.as_file_mut().write_all(bytes)?;
    Ok(temporary)
}
