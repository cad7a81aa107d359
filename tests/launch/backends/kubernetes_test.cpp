#include <gmock/gmock.h>

#include <cmath>

#include "base/documents/yaml.h"
#include "base/json.h"
#include "launch/backends/kubernetes/objects.h"
#include "launch/backends/kubernetes/security.h"
#include "launch/backends/kubernetes/waiting.h"

namespace paceline::launch::kubernetes {
namespace {

TEST(KubernetesGangs, TheirSizeFollowsTheJobUnlessTheUserGivesOne) {
  const char* key = "scheduling.volcano.sh/group-min-member";
  const auto size_for = [&](const KubernetesTarget& target, int nodes) {
    const Job job{.id = "j", .nodes = nodes, .container = Container{.image = "i"}};
    return job_manifest(target, {"r"}, job)["metadata"]["annotations"][key];
  };
  EXPECT_EQ(size_for({}, 5), Value("5"));
  EXPECT_EQ(size_for({.annotations = Value::map({{key, "2"}})}, 5), Value("2"));
}

TEST(KubernetesQueues, AWorkloadWaitsForQuotaAndThenForItsChecks) {
  const auto obstacle = [](const std::string& status) {
    return admission_obstacle(parse_yaml("items: [{status: {" + status + "}}]", "list"));
  };
  EXPECT_EQ(obstacle(""), "");
  EXPECT_EQ(obstacle("conditions: [{type: QuotaReserved, status: 'False', reason: Pending, message: full}]"),
            "Pending: full");
  EXPECT_EQ(obstacle("conditions: [{type: QuotaReserved, status: 'True'}], "
                     "admissionChecks: [{name: a, state: Ready}, {name: b, state: Pending, message: soon}]"),
            "the admission check b is Pending: soon");
}

TEST(KubernetesQueues, ABusyClusterGetsMoreTimeThanARequestThatNoNodeFits) {
  const std::string busy = "1 Insufficient nvidia.com/gpu. preemption: 1 No preemption victims found";
  const std::string hopeless = "1 Insufficient nvidia.com/gpu. preemption: 1 Preemption is not helpful";
  EXPECT_EQ(patience_for({}, busy, false), 900);
  EXPECT_EQ(patience_for({}, hopeless, false), 60);
  EXPECT_EQ(patience_for({}, "pod group is not ready", true), HUGE_VAL);
  EXPECT_EQ(patience_for({.start_timeout = 5}, busy, true), 5);
}

TEST(KubernetesSecurity, EachRefusalIsAnsweredOnceAndAnotherUserIsOnlyForTheImageThatNeedsOne) {
  const std::string refused = "violates PodSecurity \"restricted:latest\": seccompProfile";
  const std::string root = "container has runAsNonRoot and image will run as root";
  Restrictions restrictions;
  EXPECT_EQ(restrictions.learn("violates PodSecurity \"baseline:latest\": x", "a", Confinement::kNone), "");
  EXPECT_EQ(restrictions.confinement_of("a"), Confinement::kNone);
  EXPECT_NE(restrictions.learn(refused, "a", Confinement::kNone), "");
  EXPECT_EQ(restrictions.learn(refused, "a", Confinement::kRestricted), "");
  EXPECT_NE(restrictions.learn(root, "a", Confinement::kRestricted), "");
  EXPECT_EQ(restrictions.learn(root, "a", Confinement::kOtherUser), "");
  EXPECT_EQ(restrictions.confinement_of("a"), Confinement::kOtherUser);
  EXPECT_EQ(restrictions.confinement_of("b"), Confinement::kRestricted);
}

}  // namespace
}  // namespace paceline::launch::kubernetes
