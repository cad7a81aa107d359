#include "bed.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <stdexcept>

#include "base/text.h"

namespace paceline::testing {
namespace {

constexpr double kPatienceSeconds = 180;
constexpr int kPortsOfBed = 10;

/// The ten ports from the one that `claim` holds are this bed's.
int claim_ports(Descriptor& claim) {
  for (int port = 17000; port < 18000; port += kPortsOfBed) {
    claim = Descriptor(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address{
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (bind(claim.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return port;
  }
  throw std::runtime_error("no ports are free for a test bed");
}

int usual_nodes(const std::string& kind) { return kind == "Slurm" ? 3 : kind == "Ssh" ? 2 : 1; }

fs::path script_of(const std::string& kind) {
  return source_dir() / "tests/testbeds" / (lowercase(kind) + ".sh");
}

}  // namespace

Bed::Bed(std::string kind, std::optional<int> nodes)
    : kind_(std::move(kind)), nodes_(nodes.value_or(usual_nodes(kind_))) {
  if (nodes_ >= kPortsOfBed) throw std::runtime_error("a test bed has too few ports for so many nodes");
  variables_ = {{"BASE_PORT", std::to_string(claim_ports(port_claim_))},
                {"NODES", std::to_string(nodes_)},
                {"SOFTWARE", conda_prefix("pytorch")},
                {"PATH", (conda_prefix("kubernetes") / "bin").string() + ":/usr/bin:/bin"}};
  if (environment_variable("PACELINE_TEST_SLURM") == "debian13")
    variables_["SLURM_ROOT"] = debian13_root("slurm");
  Pipe lifeline = make_pipe();
  Pipe answer = make_pipe();
  keeper_ = spawn(
      {.arguments =
           {"bash", "-c",
            R"(exports=$("$0" up "$1") || exit; eval "$exports"; env -0; exec >&-; read -r; "$0" down "$1")",
            script_of(kind_), dir()},
       .environment = variables_,
       .input = lifeline.read.get(),
       .output = answer.write.get(),
       .own_session = true});
  lifeline_ = std::move(lifeline.write);
  answer.write.close();
  const std::string exported = read_file("/proc/self/fd/" + std::to_string(answer.read.get()));
  if (exported.empty()) throw std::runtime_error("the test bed did not come up");
  for (const std::string_view entry : split(exported, '\0')) {
    const std::string name(entry.substr(0, entry.find('=')));
    if (name == "PATH" || name == "SLURM_CONF" || name == "KUBECONFIG")
      variables_[name] = entry.substr(name.size() + 1);
  }
  make_directories(dir() / "shared");
}

Bed::~Bed() {
  lifeline_.close();
  waitpid(keeper_, nullptr, 0);
}

std::shared_ptr<Bed> Bed::of(const std::string& kind) {
  if (kind != "Kubernetes") return std::make_shared<Bed>(kind);
  static const auto shared = std::make_shared<Bed>(kind);
  return shared;
}

std::string Bed::node_name(int number) const {
  return (kind_ == "Ssh" ? "host" : "node") + std::to_string(number);
}

std::string Bed::sh(const std::string& script) const {
  const Ran ran = run({"bash", "-ec", script}, variables_, dir());
  if (ran.status != 0) throw std::runtime_error(script + " failed: " + ran.err);
  return std::string(trim(ran.out));
}

void Bed::control(const std::string& command, const std::string& node) const {
  sh(shell_command({script_of(kind_), command, dir(), node}));
}

std::string Bed::target_lines(const std::string& settings) const {
  const std::string shared = dir() / "shared";
  if (kind_ == "Slurm") return "target: {slurm: {" + settings + "}}\n";
  if (kind_ == "Ssh") {
    return "target: {ssh: {" + settings + "hosts: 'host[1-" + std::to_string(nodes_) + "]', args: [-F, " +
           (dir() / "ssh_config").string() + "]}}\n";
  }
  return "image: localhost/busybox\ntarget: {kubernetes: {" + settings + "volumes: [{path: " + shared +
         ", host_path: " + shared + "}]}}\n";
}

std::string Bed::leftovers() const {
  if (kind_ == "Slurm") return sh("squeue --noheader --format=%j | grep paceline || true");
  if (kind_ == "Ssh") return sh("find tmp -maxdepth 2 -name 'paceline-*'");
  return sh("kubectl get jobs,pods,services -A -l app.kubernetes.io/managed-by=paceline -o name");
}

ClusterRun::ClusterRun(const Bed& bed, const std::string& experiment, const std::string& settings,
                       Environment variables, const std::vector<std::string>& wrapper)
    : marks_(bed.dir() / "shared/marks-"), variables_(std::move(variables)) {
  variables_.insert(bed.variables().begin(), bed.variables().end());
  const bool has_env = experiment.find("\nenv:\n") != std::string::npos;
  std::string text = bed.target_lines(settings) + experiment + (has_env ? "" : "\nenv:\n");
  text.insert(text.find("\nenv:\n") + 6, "  MARKS: " + marks().string() + "\n");
  std::vector<std::string> arguments = wrapper;
  arguments.insert(arguments.end(),
                   {paceline_program(), "run", home_.write("test.yaml", text), "--out", folder()});
  start(std::move(arguments));
}

ClusterRun::~ClusterRun() {
  if (pid_ == 0) return;
  signal(SIGTERM);
  finish();
}

void ClusterRun::start(std::vector<std::string> arguments) {
  const Descriptor output(open((home_ / "said").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  const Descriptor input = open_to_read("/dev/null");
  pid_ = spawn({.arguments = std::move(arguments),
                .environment = variables_,
                .directory = home_.path(),
                .input = input.get(),
                .output = output.get(),
                .errors = output.get(),
                .dies_with_parent = true});
}

std::string ClusterRun::waiting_job() {
  return "nodes: 2\n"
         "command: [sh, -c, 'echo >>$MARKS/$RANK; until [ -e $MARKS/go ]; do sleep 0.1; done; echo done']\n";
}

int ClusterRun::starts(int rank) const {
  return static_cast<int>(read_file_end(marks() / std::to_string(rank), 100).size());
}

bool ClusterRun::started(int times) const {
  return eventually([&] { return starts(0) >= times && starts(1) >= times; }, kPatienceSeconds);
}

void ClusterRun::release() const { write_file_atomically(marks() / "go", ""); }

void ClusterRun::signal(int number) const { kill(pid_, number); }

int ClusterRun::finish() {
  int status = 0;
  bool has_ended = false;
  if (!eventually([&] { return has_ended = has_ended || waitpid(pid_, &status, WNOHANG) != 0; },
                  kPatienceSeconds)) {
    signal(SIGKILL);
    waitpid(pid_, &status, 0);
  }
  pid_ = 0;
  return ExitStatus::from_wait_status(status).shell_code();
}

void ClusterRun::resume() { start({paceline_program(), "resume", folder()}); }

std::string ClusterRun::said() const { return read_file(home_ / "said"); }

Value ClusterRun::result(std::size_t case_index) const {
  return read_json(folder() / "result.json")["cases"][case_index];
}

std::string ClusterRun::counts(std::size_t case_index) const {
  const Value each = result(case_index);
  return each["passed"].text() + "/" + each["failed"].text() + "/" + each["errors"].text();
}

}  // namespace paceline::testing
