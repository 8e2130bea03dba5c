"""A plain simulator of the timing model, one message and one event at a time, to hold the engine against."""

import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

from simcore.network.platform import Route
from simcore.schedule import Kind
from simcore.schedule.lazy import evaluate


@dataclass(eq=False)
class Request:
    kind: Kind
    rank: int
    peer: int
    tag: int
    amount: float
    pool: list | None  # the any-order requests that it belongs to, itself among them
    done: float = math.inf
    overhead: float = 0.0


@dataclass(eq=False)
class Flow:
    joins: float
    left: float
    cap: float
    penalty: float
    loads: dict  # link: the fraction of it that one byte per second fills
    completes: list
    ended: float = math.inf


def programs(schedule):
    """For each strand, its requests and, for each wait, the list of requests that it covers."""
    steps, pools = defaultdict(dict), defaultdict(list)
    for statement in schedule.statements():
        for members in statement.group.members.tolist() if statement.kind != Kind.WAIT else ():
            for i in range(statement.block.iterations):
                for local, rank in enumerate(members):
                    peer = int(evaluate(statement.peer, i, local))
                    if not evaluate(statement.where, i, local) or not 0 <= peer < len(members):
                        continue
                    amount, tag = (
                        evaluate(schedule.amounts[statement.index], i, local),
                        evaluate(statement.tag, i, local),
                    )
                    pool = pools[statement.index, rank] if statement.any_order else None
                    request = Request(statement.kind, rank, members[peer], int(tag), float(amount), pool)
                    if pool is not None:
                        pool.append(request)
                    program = steps[statement.strand, rank]
                    program[statement.slot(i)] = request
                    for wait, lag in statement.waits:
                        at = 0 if lag < 0 else i + lag
                        if at < wait.block.iterations and evaluate(wait.where, at, local):
                            program.setdefault(wait.slot(at), []).append(request)
                            break
    return [[program[slot] for slot in sorted(program)] for program in steps.values()]


def max_min(flows):
    """Raises all rates together, in proportion to 1 / penalty, and stops each at its cap or a full link."""
    rates, room, rising = {}, defaultdict(lambda: 1.0), list(flows)
    while rising:
        demand = Counter()
        for flow in rising:
            demand.update({link: load / flow.penalty for link, load in flow.loads.items()})
        limits = [min([f.cap * f.penalty, *(room[link] / demand[link] for link in f.loads)]) for f in rising]
        level = min(limits)
        for flow, limit in zip(list(rising), limits, strict=True):
            if limit <= level * (1 + 1e-13):
                rates[flow] = level / flow.penalty
                rising.remove(flow)
                for link, load in flow.loads.items():
                    room[link] -= load * rates[flow]
    return rates


class Scalar:
    def __init__(self, schedule, platform, hosts):
        self.platform, self.protocol, self.hosts = platform, platform.protocol, hosts
        self.now, self.flows = 0.0, []
        self.sends, self.receives = defaultdict(deque), defaultdict(deque)
        # Each strand yields a function that gives the time at which it may go on.
        self.strands = {self.strand(program): lambda: 0.0 for program in programs(schedule)}

    def seconds(self):
        while self.strands:
            flowing = [flow for flow in self.flows if flow.joins <= self.now]
            rates = max_min(flowing)
            dues = {flow: self.now + flow.left / rates[flow] for flow in flowing}
            wakes = {strand: max(wake(), self.now) for strand, wake in self.strands.items()}
            then = min([*dues.values(), *wakes.values(), *(f.joins for f in self.flows if f.joins > self.now)])
            if then == math.inf:
                return then
            for flow in flowing:
                flow.left -= (then - self.now) * rates[flow]
                if dues[flow] <= then * (1 + 1e-14):
                    self.flows.remove(flow)
                    flow.ended = then
                    for request in flow.completes:
                        request.done = then
            self.now = then
            for strand in [strand for strand, wake in wakes.items() if wake <= then]:
                if (wake := next(strand, None)) is None:
                    del self.strands[strand]
                else:
                    self.strands[strand] = wake
        return self.now

    def strand(self, program):
        for step in program:
            if isinstance(step, list):
                yield lambda began=self.now, requests=step: self.wait_end(began, requests)
                continue
            if seconds := self.duration(step):
                yield lambda until=self.now + seconds: until
            self.post(step)

    def wait_end(self, clock, requests):
        completions = [
            (r.done if r.pool is None else sorted(other.done for other in r.pool)[r.pool.index(r)], r.overhead)
            for r in requests
        ]
        for done, overhead in sorted(pair for pair in completions if pair[1]):
            clock = max(clock, done) + overhead
        return max(clock, *(done for done, _ in completions))

    def duration(self, request):
        protocol, kind, amount = self.protocol, request.kind, request.amount
        if kind == Kind.SSEND or (kind == Kind.SEND and amount < self.limits(request)[1]):
            return float(protocol.send_overhead(amount))
        if kind in (Kind.ISEND, Kind.ISSEND):
            return float(protocol.isend_overhead(amount))
        per_unit = {
            Kind.REDUCE: protocol.reduce_per_byte(amount),
            Kind.COPY: protocol.copy_per_byte(amount),
            Kind.SLEEP: 1,
        }
        return amount * per_unit.get(kind, 0)

    def within(self, send):
        return self.hosts[send.rank] == self.hosts[send.peer]

    def limits(self, send):
        own = self.protocol.intra_node_eager_threshold
        if own is not None and self.within(send):
            return own, own
        return self.protocol.eager_threshold, self.protocol.detached_threshold

    def route(self, src, dst):
        domains = self.platform.domains(self.hosts)
        hops = self.platform.routes(domains[[src]], domains[[dst]], allow_empty=True)
        return Route(tuple(self.platform.links[link] for link in hops[:, 0].tolist() if link))

    def post(self, request):
        if request.kind == Kind.COMPUTE:
            host = self.hosts[request.rank]
            speed, cores = self.platform.speed[host], self.platform.cores[host]
            self.flows.append(Flow(self.now, request.amount, speed, 1, {f"{host}": 1 / (speed * cores)}, [request]))
        elif request.kind == Kind.RECV:
            self.receives[channel := (request.peer, request.rank, request.tag)].append(request)
            self.match(channel)
        elif request.kind <= Kind.SIGNAL:
            flow = self.message(request)
            standard = request.kind <= Kind.ISEND
            eager_below, detached_below = self.limits(request)
            buffered = eager_below <= request.amount <= self.protocol.socket_buffer > 0 and not self.within(request)
            if request.kind == Kind.SIGNAL or (standard and (request.amount < detached_below or buffered)):
                request.done = self.now
            else:
                flow.completes.append(request)
            eager = request.kind == Kind.SIGNAL or (standard and request.amount < eager_below)
            if eager:
                self.start(flow)
            self.sends[channel := (request.rank, request.peer, request.tag)].append((request, flow, eager))
            self.match(channel)

    def match(self, channel):
        if self.sends[channel] and self.receives[channel]:
            (send, flow, eager), receive = self.sends[channel].popleft(), self.receives[channel].popleft()
            flow.completes.append(receive)
            receive.done = max(flow.ended, self.now)
            if send.kind <= Kind.ISEND and send.amount < self.limits(send)[1]:
                receive.overhead = float(self.protocol.recv_overhead(send.amount))
            if not eager:
                self.start(flow)

    def start(self, flow):
        flow.joins += self.now
        self.flows.append(flow)

    def message(self, send):
        if send.kind == Kind.SIGNAL:
            return Flow(0, 0, 1, 1, {}, [])
        protocol = self.protocol
        route, wire = self.route(send.rank, send.peer), send.amount + 16
        cap = min(link.bandwidth for link in route.links)
        if protocol.tcp_gamma and route.latency:
            cap = min(cap, protocol.tcp_gamma / (2 * route.latency))
        loads = Counter()
        for links, weight in ((route.links, 1), (self.route(send.peer, send.rank).links, protocol.cross_traffic)):
            for link in links:
                if link.shared and weight:
                    loads[link.name] += weight / link.bandwidth
        if self.within(send) and self.platform.port_bandwidth:
            loads.update(dict.fromkeys([("from", send.rank), ("to", send.peer)], 1 / self.platform.port_bandwidth))
        penalty = route.latency + sum(protocol.weight_s / link.bandwidth for link in route.links)
        latency = route.latency * float(protocol.latency_factor(wire))
        moved = wire / float(protocol.bandwidth_factor(wire)) + (0 if self.within(send) else protocol.card_bytes)
        return Flow(latency, moved, cap, penalty, loads, [])
