import assert from 'node:assert/strict';
import { migrate, migrated, workflow, WORKFLOW } from './estates.js';

const IMAGE = 'hashicorp/terraform:1.5.7';
const DEV = { include: ['envs/dev'] };

describe('a container whose entry point is the engine', () => {
  const step = (directory, image = IMAGE) => `  - name: ${image}\n    dir: ${directory}\n    args: [plan]\n`;

  it('is switched with the workspace that its Cloud Build step runs', async () => {
    const { read, status } = await migrated(
      { 'cloudbuild.yaml': `steps:\n${step('envs/dev')}${step('envs/prod')}` },
      DEV,
    );
    assert.deepEqual(
      [status['envs/dev'], read('cloudbuild.yaml')],
      ['ready', `steps:\n${step('envs/dev', 'ghcr.io/opentofu/opentofu:1.11.5')}${step('envs/prod')}`],
    );
  });

  for (const builder of ['gcr.io/$PROJECT_ID/terraform', 'us-docker.pkg.dev/example/builders/terraform:1.5']) {
    it(`holds the workspace that the builder ${builder} runs`, async () => {
      const { changed, status, open } = await migrated({ 'cloudbuild.yaml': `steps:\n${step('envs/dev', builder)}` });
      assert.deepEqual([changed, status], [[], { 'envs/dev': 'blocked', 'envs/prod': 'ready' }]);
      assert.match(open('manual-installer')[0].message, /This builder runs Terraform/);
    });
  }

  it('holds a job that also plans elsewhere, for the workspace that it names', async () => {
    const script = `terraform -chdir=envs/dev plan\ndocker run -v "$PWD:/w" -w /w ${IMAGE} -chdir=envs/prod plan\n`;
    const { changed, status } = await migrated({ 'plan.sh': script }, DEV);
    assert.deepEqual([changed, status['envs/dev']], [[], 'blocked']);
  });

  const ELSEWHERE = {
    'compose.yaml': `services:\n  plan:\n    image: ${IMAGE}\n    command: plan -input=false\n`,
    [WORKFLOW]: workflow({ a: [`uses: docker://${IMAGE}\nwith:\n  args: plan`] }),
  };
  for (const [file, text] of Object.entries(ELSEWHERE)) {
    it(`is warned of while ${file} is held`, async () => {
      const { changed, open } = await migrated({ [file]: text }, DEV);
      assert.deepEqual([changed, open('runner-held').map(({ workspaces }) => workspaces)], [[], [['envs/dev']]]);
    });
  }
});

describe("a command that OpenTofu lacks, as a container's argument", () => {
  const docker = (settings) => workflow({ a: [`uses: docker://${IMAGE}\nwith:\n${settings}`] });
  const FORMS = [
    ['cloudbuild.yaml', `steps:\n  - name: ${IMAGE}\n    dir: envs/dev\n    args: [query]\n`],
    ['compose.yaml', `services:\n  a:\n    image: ${IMAGE}\n    command: query -json\n`],
    ['compose.yaml', `services:\n  a:\n    image: ${IMAGE}\n    entrypoint: terraform\n    command: query\n`],
    ['job.yaml', `containers:\n  - image: harbor.example.com/hub/${IMAGE}\n    args: [-chdir=envs/dev, query]\n`],
    [WORKFLOW, docker('  args: -chdir=${{ env.DIR }} query')],
    [WORKFLOW, docker('  entrypoint: terraform\n  args: query')],
    ['action.yml', `runs:\n  using: docker\n  image: docker://${IMAGE}\n  args: [query]\n`],
    ['.buildkite/a.yml', `steps:\n  - plugins:\n      - docker#v5: { image: "${IMAGE}", command: [query] }\n`],
    ['run.sh', `docker run --pull always -v "$PWD:/w" ${IMAGE} query\n`],
    ['run.sh', `IMAGE=${IMAGE}\ndocker run --rm "$IMAGE" state identities\n`],
    ['run.sh', 'docker compose run --rm terraform query\n'],
    ['Dockerfile', `FROM ${IMAGE}\nCMD ["query"]\n`],
    ['Dockerfile', 'FROM example/tools\nENTRYPOINT ["terraform"]\nCMD ["query"]\n'],
  ];
  for (const [index, [file, text]] of FORMS.entries()) {
    it(`blocks in ${file} (${index + 1})`, async () => {
      const { changed, status, open } = await migrated({ [file]: text }, { steps: ['compat', 'locks', 'pipelines'] });
      assert.deepEqual([changed, status['envs/dev'], open('cli-command').length], [[], 'blocked', 1]);
    });
  }

  it('does not block for another image or entry point', async () => {
    const script = `docker run example/terraform-docs query\ndocker run --entrypoint echo ${IMAGE} query\n`;
    const { open } = await migrated({ 'run.sh': script }, { steps: ['compat', 'pipelines'] });
    assert.deepEqual(open('cli-command'), []);
  });
});

describe('an entry point that is given', () => {
  const CASES = {
    '.buildkite/pipeline.yml': [
      `steps:\n  - plugins:\n      - docker#v5:\n          image: ${IMAGE}\n          entrypoint: terraform\n`,
      /entrypoint: tofu/,
    ],
    'compose.yaml': [
      `services:\n  a:\n    image: ${IMAGE}\n    entrypoint: [""]\n    command: terraform plan\n`,
      /command: tofu plan/,
    ],
    '.gitlab-ci.yml': [
      `plan:\n  image:\n    name: ${IMAGE}\n    entrypoint: ["/bin/terraform"]\n  script: terraform plan\n`,
      /entrypoint: \["tofu"\]/,
    ],
    [WORKFLOW]: [
      workflow({ a: [`uses: docker://${IMAGE}\nwith:\n  entrypoint: /bin/sh\n  args: -c "terraform plan"`] }),
      /args: -c "tofu plan"/,
    ],
  };
  for (const [file, [text, expected]] of Object.entries(CASES)) {
    it(`changes with the image in ${file}`, async () => {
      const { read } = await migrated({ [file]: text });
      assert.match(read(file), expected);
      assert.doesNotMatch(read(file), /terraform/);
    });
  }
});

describe("a download that relies on the layout of Terraform's release", () => {
  const RELEASE = 'https://releases.hashicorp.com/terraform/1.5.7/terraform_1.5.7';
  const ZIP = `${RELEASE}_linux_amd64.zip`;
  const CASES = {
    funzip: `curl ${ZIP} | funzip > /usr/local/bin/terraform`,
    zcat: `wget -qO- ${ZIP} | zcat > terraform`,
    'a redirection': `wget -O a.zip ${ZIP}\nunzip -p a.zip > terraform`,
    'a checksum picked by platform': `wget ${ZIP} ${RELEASE}_SHA256SUMS\ngrep linux_amd64 terraform_1.5.7_SHA256SUMS | sha256sum -c`,
  };
  for (const [name, script] of Object.entries(CASES)) {
    it(`is left to the user with ${name}`, async () => {
      const { changed, open } = await migrated({ 'install.sh': `${script}\nterraform version\n` });
      assert.deepEqual([changed, open('manual-installer').length], [[], 1]);
    });
  }
});

describe('a version that is passed as a build argument', () => {
  const DOCKERFILE =
    'ARG TERRAFORM_VERSION=1.5.7\nFROM hashicorp/terraform:${TERRAFORM_VERSION} AS engine\nFROM alpine\nCOPY --from=engine /bin/terraform /usr/bin/\n';
  const CASES = {
    'build.sh': 'docker build --build-arg TERRAFORM_VERSION=1.5.5 ci\n',
    'compose.yaml': 'services:\n  ci:\n    build:\n      context: ci\n      args:\n        TERRAFORM_VERSION: 1.5.5\n',
    [WORKFLOW]: workflow({
      a: [
        'uses: docker/build-push-action@v6\nwith:\n  context: ci\n  build-args: |\n    TERRAFORM_VERSION=1.5.5\n    OTHER=1',
      ],
    }),
  };
  it('becomes the target in a script that calls it TF_VERSION', async () => {
    const short = (text) => text.replaceAll('TERRAFORM_VERSION', 'TF_VERSION');
    const { read } = await migrated({ 'ci/Dockerfile': short(DOCKERFILE), 'build.sh': short(CASES['build.sh']) });
    assert.match(read('build.sh'), /TF_VERSION=1\.11\.5/);
  });

  for (const [file, text] of Object.entries(CASES)) {
    it(`becomes the target in ${file}`, async () => {
      const { read } = await migrated({ 'ci/Dockerfile': DOCKERFILE, [file]: text });
      assert.equal(read(file), text.replace('1.5.5', '1.11.5'));
      assert.match(read('ci/Dockerfile'), /^ARG TERRAFORM_VERSION=1\.11\.5/);
    });
  }

  it("settles Atlantis's default in one run", async () => {
    const { sandbox, read } = await migrated({
      Dockerfile: 'FROM ghcr.io/runatlantis/atlantis:v0.35.0\nARG V=1.5.7\nENV ATLANTIS_DEFAULT_TF_VERSION=$V\n',
    });
    assert.match(read('Dockerfile'), /V=1\.11\.5\nENV ATLANTIS_DEFAULT_TF_DISTRIBUTION=opentofu /);
    const { changed, leftovers } = await migrate(sandbox);
    assert.deepEqual([changed, leftovers], [[], []]);
  });
});
