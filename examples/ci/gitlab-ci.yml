# Add to .gitlab-ci.yml. Set NORMWATCH_SERVER, a masked NORMWATCH_TOKEN, and NORMWATCH_SOURCE (what pip
# installs normwatch from, such as git+https://HOST/OWNER/normwatch) under Settings > CI/CD > Variables.
normwatch:
  image: python:3.12
  variables:
    GIT_DEPTH: "0"
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  before_script:
    - pip install --quiet "$NORMWATCH_SOURCE"
  script:
    # A fork's pipeline has no token, so it measures both sides itself.
    - |
      base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-${CI_MERGE_REQUEST_DIFF_BASE_SHA:-HEAD^}}
      [ -n "$NORMWATCH_TOKEN" ] || set -- --against "$base"
      normwatch run --suite checks --junit normwatch.xml "$@"
  artifacts:
    when: always
    reports:
      junit: normwatch.xml
