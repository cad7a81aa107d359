#pragma once

#include <string>

#include "doors/madengine/job/model_job.h"
#include "launch/images/image_store.h"

// These functions turn madengine's cards, manifests and credentials into requests to the image store, and
// describe the results as madengine does. They throw RunError when the runtime fails.
namespace paceline::madengine {

/// A MadImage is one image to build, with the file that takes the build's output.
struct MadImage {
  launch::ImageRecipe recipe;
  fs::path log;
  bool is_live = false;
};

/// The recipe's arguments are the secrets, the card's and the context's `docker_build_arg`, and the card's
/// credential.
launch::ImageRecipe recipe_for(const std::string& name, const std::string& dockerfile, const Value& card,
                               const Value& context, const Value& credentials);

/// These three return the image's record for the manifest, less `model`. The first builds nothing.
Value image_record(const MadImage& image);
Value build_here(MadImage image);
/// Builds and pushes in a job that the `slurm` block describes.
Value build_on_slurm(const MadImage& image, const std::string& pushed_as,
                     const launch::RegistryAccount& account, const Value& slurm);

void push_from_here(const MadImage& image, const std::string& pushed_as,
                    const launch::RegistryAccount& account);

/// Sees that the model's job can get its image, on this machine or on the cluster.
void provide_image(const Request& request, ModelJob& model);

/// Makes Kubernetes' client use the context's `k8s.kubeconfig`, and gives the secret with which pods pull.
Environment open_kubernetes(const std::string& kubeconfig, const Value& credentials);

/// Leaves an idle container like the job's, for --keep-alive. A failure is only a warning.
void keep_a_container(Job job, const fs::path& trial_folder);

}  // namespace paceline::madengine
