import { replace } from '../../../core/edit.js';
import { finding, type Rule } from '../../../core/finding.js';
import { atLeast } from '../../../core/version.js';
import type { Job } from '../../../estate/automation/model.js';
import { fallbackIn, referenceIn } from '../../../estate/automation/variables.js';
import { containerAt } from '../../../estate/automation/wrappers.js';
import { overwrite } from '../../../formats/data-edit.js';
import { groupsIn, type Passage } from '../../../formats/passage.js';
import { manualInstaller } from '../rules.js';
import { patchOf, siteIn, type Patcher, type Scope, type Site } from '../site.js';
import { pin, renovateHintAt, type Retargeted } from '../versions.js';

export const terraformImage: Rule = {
  id: 'terraform-image',
  severity: 'warning',
  title: "A job or a Dockerfile uses HashiCorp's Terraform image",
  reason:
    "OpenTofu's image has another name and keeps the binary in /usr/local/bin. From 1.10 it refuses to be a base image.",
  example: 'image: hashicorp/terraform:1.5.7',
  remedy:
    'The fix uses ghcr.io/opentofu/opentofu at the target. A Dockerfile copies the binary from its -minimal variant.',
};

const imageSupport: Rule = {
  id: 'image-support',
  severity: 'warning',
  title: "Running OpenTofu's image directly is no longer supported",
  reason:
    'The image is still published and works as a job image, but from 1.10 its documentation asks you to build your own.',
  example: 'image: ghcr.io/opentofu/opentofu:1.11.5',
  remedy: 'Build an image that copies /usr/local/bin/tofu from the -minimal variant, or accept the risk.',
};

export const OPENTOFU_IMAGE = 'ghcr.io/opentofu/opentofu';

const UNSUPPORTED_SINCE = '1.10.0';
const OFFICIAL =
  /^(?<name>(?:(?:(?:index\.|registry\.hub\.|registry-1\.)?docker\.(?:io|com)|public\.ecr\.aws|mirror\.gcr\.io)\/)?hashicorp\/terraform)(?::(?<tag>[^@\s]+))?(?<digest>@\S+)?\s*$/d;
const MIRRORED = /hashicorp\/terraform(?![\w-])/;
const BUNDLES_TERRAFORM =
  /(^|\/)(alpine\/terragrunt|devopsinfra\/docker-terragrunt(?!:(\w+-)*ot-)|zenika\/terraform-\w+-cli|gitlab-org\/terraform-images|hashicorp\/tfc-agent|jmccann\/drone-terraform)/;

export const images: Patcher = {
  rules: [terraformImage, imageSupport],
  sitesIn: (scope) =>
    scope.automation.jobs
      .flatMap((job) => [
        ...job.images.flatMap((image) => imageSites(scope, job, image)),
        // The image's entry point is the engine, so starting it is a call, whatever its arguments turn out to be.
        ...startedBy(job).flatMap((image) => imageSites(scope, job, image).map((site) => ({ ...site, plans: true }))),
      ])
      .map((site) => (site.patch && atLeast(scope.settings.target, UNSUPPORTED_SINCE) ? withAdvice(site) : site)),
};

function startedBy({ commands }: Job): Passage[] {
  return commands
    .filter(({ program, words }) => /^(docker|podman)$/.test(program) && words[1]?.text !== 'compose')
    .flatMap(({ words }) => (words[1]?.text === 'pull' ? words.at(-1) : words[containerAt(words)]) ?? []);
}

function withAdvice(site: Site): Site {
  const message = 'OpenTofu still publishes this image, but no longer supports using it directly.';
  return { ...site, advice: [finding(imageSupport, { file: site.file, offset: site.offset, message })] };
}

/** The sites for an image that may be Terraform's. `variant` follows the version in the new tag. */
export function imageSites(scope: Scope, job: Job, image: Passage, variant = '', owner = job, depth = 0): Site[] {
  const { target } = scope.settings;
  const { path, text } = owner.file;
  const key = referenceIn(image.text);
  if (key !== undefined && depth < 4) {
    const fallback = fallbackIn(image);
    return [
      ...scope.automation
        .definitionsOf(owner, key)
        .flatMap((definition) => imageSites(scope, job, definition.variable.value, variant, definition.job, depth + 1)),
      ...(fallback ? imageSites(scope, job, fallback, variant, owner, depth + 1) : []),
    ];
  }
  const { name, tag, digest } = groupsIn(image, OFFICIAL) ?? {};
  const place = (site: Site): Site[] => [{ ...site, file: path }];
  if (!name) {
    const values = image.text.includes('$') ? scope.automation.valuesOf(owner, image.text) : [image.text];
    const message = values.some((value) => MIRRORED.test(value))
      ? `This is a copy of HashiCorp's image. Copy ${OPENTOFU_IMAGE}:${target}${variant} to the same registry, and name it here.`
      : values.some((value) => BUNDLES_TERRAFORM.test(value))
        ? `This image brings Terraform. Use one that has OpenTofu ${target}.`
        : undefined;
    return message === undefined ? [] : place(siteIn(job, manualInstaller, image.start, { installs: true, message }));
  }
  const whole = overwrite(image, `${OPENTOFU_IMAGE}:${target}${variant}`);
  const version: Retargeted = tag?.text.includes('$')
    ? pin(scope, owner, tag)
    : { edits: renovateHintAt(path, text, image.start), ties: [] };
  const pieces = tag?.text.includes('$')
    ? [
        replace(path, name, OPENTOFU_IMAGE),
        ...(variant || digest ? [replace(path, { start: tag.end, end: (digest ?? tag).end }, variant)] : []),
      ]
    : [replace(path, whole, whole.text)];
  const patch = patchOf(path, `Use ${OPENTOFU_IMAGE}`, [], [...pieces, ...version.edits]);
  return place(
    siteIn(job, terraformImage, image.start, {
      installs: true,
      message: "This is HashiCorp's Terraform image.",
      patch,
      ties: version.ties,
    }),
  );
}
