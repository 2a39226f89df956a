//! SRV records, which the system's resolver does not give.
//!
//! Every question goes over TCP. A list of more than a few hosts would not fit a datagram anyway.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use readiness_probes::files;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, TYPE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub(crate) const PORT: u16 = 53;
const TIMEOUT: Duration = Duration::from_secs(4);
const RESOLV_CONF: &str = "/etc/resolv.conf";
/// As many as the C library asks.
const MOST_SERVERS: usize = 3;

/// Whom to ask, in turn.
#[derive(Clone, Debug)]
pub(crate) struct NameServers(pub Vec<SocketAddr>);

/// What one answer holds. Its names are in lower case, have no final dot, and are outside text.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Answer {
    /// The host and the port of each SRV record.
    pub services: Vec<(String, u16)>,
    /// The lowest address of each host, which is of IPv4 if it has one.
    pub addresses: HashMap<String, IpAddr>,
}

/// The system's name servers, and its first search domain.
pub(crate) fn system() -> Result<(NameServers, Option<String>)> {
    let text = files::read_text(Path::new(RESOLV_CONF), 64 << 10)
        .map_err(|cause| anyhow!("{RESOLV_CONF} {cause}"))?;
    let (config, _) = resolv_conf::Config::parse_with_errors(text.as_bytes());
    let servers = config.nameservers.iter().map(|it| SocketAddr::new(it.into(), PORT));
    let domain = config.get_last_search_or_domain().next();
    let domain = domain.map(|it| it.trim_end_matches('.').to_ascii_lowercase());
    Ok((NameServers(servers.take(MOST_SERVERS).collect()), domain.filter(|it| !it.is_empty())))
}

impl NameServers {
    /// A name that does not exist has an empty answer.
    pub(crate) async fn services(&self, name: &str) -> Result<Answer> {
        self.ask(name, TYPE::SRV).await
    }

    pub(crate) async fn address(&self, host: &str) -> Result<Option<IpAddr>> {
        for kind in [TYPE::A, TYPE::AAAA] {
            if let Some(address) = self.ask(host, kind).await?.addresses.get(host) {
                return Ok(Some(*address));
            }
        }
        Ok(None)
    }

    async fn ask(&self, name: &str, kind: TYPE) -> Result<Answer> {
        let mut result = Err(anyhow!("{RESOLV_CONF} names no name server"));
        for server in &self.0 {
            let asked = tokio::time::timeout(TIMEOUT, exchange(*server, name, kind)).await;
            result = asked
                .unwrap_or_else(|_| Err(anyhow!("no answer in time")))
                .with_context(|| format!("the name server {server}"));
            if result.is_ok() {
                break;
            }
        }
        result
    }
}

async fn exchange(server: SocketAddr, name: &str, kind: TYPE) -> Result<Answer> {
    let id = RandomState::new().hash_one(name) as u16;
    let mut query = Packet::new_query(id);
    query.set_flags(PacketFlag::RECURSION_DESIRED);
    query.questions.push(Question::new(Name::new(name)?, kind.into(), CLASS::IN.into(), false));
    let query = query.build_bytes_vec()?;
    let mut stream = TcpStream::connect(server).await?;
    stream.write_all(&[&u16::try_from(query.len())?.to_be_bytes(), &query[..]].concat()).await?;
    let mut reply = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut reply).await?;
    read(&reply, id)
}

fn read(reply: &[u8], id: u16) -> Result<Answer> {
    let packet = Packet::parse(reply).ok();
    let packet = packet.filter(|it| it.id() == id && it.has_flags(PacketFlag::RESPONSE));
    let packet = packet.context("its answer is not understood")?;
    match packet.rcode() {
        RCODE::NoError | RCODE::NameError => {}
        RCODE::Refused => bail!("it refuses the question"),
        _ => bail!("it reports a failure"),
    }
    ensure!(
        !packet.has_flags(PacketFlag::TRUNCATION),
        "the list is longer than the 64 kB of one answer, so divide it among several names"
    );
    let text = |name: &Name| name.to_string().to_ascii_lowercase();
    let mut answer = Answer::default();
    for record in &packet.answers {
        if let RData::SRV(it) = &record.rdata {
            answer.services.push((text(&it.target), it.port));
        }
    }
    for record in packet.answers.iter().chain(&packet.additional_records) {
        let address: IpAddr = match &record.rdata {
            RData::A(it) => Ipv4Addr::from(it.address).into(),
            RData::AAAA(it) => Ipv6Addr::from(it.address).into(),
            _ => continue,
        };
        let lowest = answer.addresses.entry(text(&record.name)).or_insert(address);
        *lowest = address.min(*lowest);
    }
    Ok(answer)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For `s.x`: the service `A.s.x` on port 8641, and that host's address.
    const REPLY: &[u8] = b"\0\x07\x84\0\0\x01\0\x01\0\0\0\x01\x01s\x01x\0\0\x21\0\x01\
        \xc0\x0c\0\x21\0\x01\0\0\0\x05\0\x0d\0\0\0\0\x21\xc1\x01A\x01s\x01x\0\
        \xc0\x27\0\x01\0\x01\0\0\0\x05\0\x04\xc0\0\x02\x09";

    #[test]
    fn an_answer_is_read_whole_or_refused() {
        let addresses = HashMap::from([("a.s.x".into(), [192, 0, 2, 9].into())]);
        let expected = Answer { services: vec![("a.s.x".into(), 8641)], addresses };
        assert_eq!(read(REPLY, 7).unwrap(), expected);
        assert!(read(REPLY, 8).is_err());
        for length in 0..REPLY.len() {
            assert!(read(&REPLY[..length], 7).is_err(), "{length}");
        }
    }

    #[test]
    fn no_damage_to_an_answer_is_a_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let refused = (0..50_000).filter(|_| {
            let mut reply = REPLY.to_vec();
            for _ in 0..3 {
                reply[random.usize(4..REPLY.len())] = random.u8(..);
            }
            read(&reply, 7).is_err()
        });
        assert!((1..50_000).contains(&refused.count()));
    }
}
