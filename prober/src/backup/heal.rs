//! Mending a snapshot's bad pieces from what the others have. The newest has all that is still in the home.

use std::collections::{HashMap, HashSet};

use super::archive;
use super::catalog::Snapshot;
use super::choose::content;
use super::index::Group;
use super::pieces::{self, PIECE_BYTES, Piece, Reader};

pub(super) struct Healer<'a> {
    sources: Vec<&'a Snapshot>,
    /// By its checksum, a sound copy of each piece that was looked for, if there is one.
    known: HashMap<String, Option<Piece>>,
}

impl<'a> Healer<'a> {
    pub(super) fn new(sources: Vec<&'a Snapshot>) -> Self {
        Self { sources, known: HashMap::new() }
    }

    /// Each group comes with the places of its bad pieces. One that cannot be mended stays as it is.
    pub(super) fn heal(&mut self, spoiled: &[(Group, Vec<usize>)]) {
        let bad = || spoiled.iter().flat_map(|(it, bad)| bad.iter().map(move |at| (it, *at)));
        let new = bad().map(|(group, at)| &*group.pieces[at].sha256);
        let mut wanted: HashSet<_> = new.filter(|it| !self.known.contains_key(*it)).collect();
        let mut groups = groups_of(&self.sources);
        while !wanted.is_empty()
            && let Some(group) = groups.next()
        {
            for piece in group.pieces {
                if wanted.contains(&*piece.sha256) && pieces::is_sound(&piece) {
                    wanted.remove(&*piece.sha256);
                    self.known.insert(piece.sha256.clone(), Some(piece));
                }
            }
        }
        for (group, at) in bad() {
            let piece = &group.pieces[at];
            let known = self.known.entry(piece.sha256.clone()).or_insert_with(|| {
                let rebuilt = (at == 0).then(|| first_piece(group, &self.sources))??;
                pieces::rewrite(piece, &rebuilt).ok().map(|()| piece.clone())
            });
            if let Some(sound) = known.as_ref().filter(|it| it.path != piece.path) {
                let _ = pieces::replace(piece, sound);
            }
        }
    }
}

fn groups_of<'a>(sources: &'a [&Snapshot]) -> impl Iterator<Item = Group> + 'a {
    sources.iter().flat_map(|it| it.groups()).flatten().flatten()
}

/// Makes the content of a group's first piece again. Each of its small files may lie in another piece elsewhere.
fn first_piece(group: &Group, sources: &[&Snapshot]) -> Option<Vec<u8>> {
    match (&group.entries[..], group.pieces.len()) {
        ([], _) => return Some(archive::END.into()),
        ([alone], 2..) => return archive::header(alone).ok(),
        _ => {}
    }
    let mut wanted: HashSet<_> =
        group.entries.iter().filter(|it| it.bytes > 0).map(|it| &it.digest).collect();
    let (mut found, mut reader, mut groups) =
        (HashMap::new(), Reader::default(), groups_of(sources));
    while !wanted.is_empty() {
        let Group { entries, pieces } = groups.next()?;
        for entry in entries.into_iter().filter(|it| it.bytes <= PIECE_BYTES) {
            if wanted.contains(&entry.digest)
                && let Some(content) = content(&mut reader, &entry, &pieces)
            {
                wanted.remove(&entry.digest);
                found.insert(entry.digest, content);
            }
        }
    }
    let mut piece = Vec::new();
    for entry in &group.entries {
        piece.extend(archive::header(entry).ok()?);
        piece.extend(found.get(&entry.digest).into_iter().flatten());
        archive::pad(&mut piece);
    }
    Some(piece)
}
