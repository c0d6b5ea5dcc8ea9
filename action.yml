name: normwatch
description: Measure norm kernels at this commit, and fail on a new NaN, wrong result or slowdown
branding:
  icon: activity
  color: blue

inputs:
  server:
    description: The normwatch server's address. Without it and a token, the job measures the base too and stores nothing.
    default: ""
  token:
    description: A token with the write scope. GitHub leaves it empty for a fork's pull request.
    default: ""
  project:
    description: Default is the project in normwatch.toml, or the repository's name.
    default: ""
  files:
    description: Result files or shell patterns to upload, in place of measuring.
    default: ""
  arguments:
    description: More arguments for `normwatch run` or `normwatch upload`, split at white space.
    default: ""
  inconclusive:
    description: Whether an inconclusive verdict should `fail` or `pass` the step.
    default: fail
  extras:
    description: Extras to install, such as cuda13 on a runner with a GPU.
    default: ""
  working-directory:
    description: Where normwatch.toml or the files are.
    default: .

outputs:
  verdict:
    description: pass, fail or inconclusive
    value: ${{ steps.gate.outputs.verdict }}

runs:
  using: composite
  steps:
    - name: Install normwatch
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      # Into the job's own Python, where the kernels' framework is.
      run: python3 -m pip install --quiet "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"

    - name: Gate
      id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        NORMWATCH_SERVER: ${{ inputs.server }}
        NORMWATCH_TOKEN: ${{ inputs.token }}
        PROJECT: ${{ inputs.project }}
        FILES: ${{ inputs.files }}
        ARGUMENTS: ${{ inputs.arguments }}
        BEFORE: ${{ github.event_name == 'push' && github.event.before || '' }}
        INCONCLUSIVE: ${{ inputs.inconclusive }}
      run: |
        normwatch() { python3 -P -m normwatch.cli "$@"; }
        read -r -d '' -a arguments <<<"$ARGUMENTS" || true
        [ -z "$PROJECT" ] || arguments+=(--project "$PROJECT")
        status=0
        if [ -n "$NORMWATCH_SERVER" ] && [ -n "$NORMWATCH_TOKEN" ]; then
          if [ -n "$FILES" ]; then
            # shellcheck disable=SC2086
            normwatch upload --gate "${arguments[@]}" -- $FILES || status=$?
          else
            normwatch run "${arguments[@]}" || status=$?
          fi
        elif [ -n "$FILES" ]; then
          echo "::warning::With no server or token, uploaded files have no baseline."
          status=3
        else
          # On a pull request's merge, the first parent is the target branch.
          base=HEAD^
          if [ "$(git rev-parse HEAD)" != "$GITHUB_SHA" ] && [ -n "${GITHUB_BASE_REF:-}" ]; then
            base=origin/$GITHUB_BASE_REF
          elif [ -n "$BEFORE" ] && { git cat-file -e "$BEFORE" || git fetch -q --depth=1 origin "$BEFORE"; } 2>/dev/null; then
            base=$BEFORE
          elif ! git rev-parse --quiet --verify HEAD^ >/dev/null; then
            git fetch --quiet --no-tags --depth=2 origin "$GITHUB_SHA"
          fi
          normwatch run --against "$base" "${arguments[@]}" || status=$?
        fi
        case $status in
          0) echo verdict=pass ;;
          1) echo verdict=fail ;;
          3) echo verdict=inconclusive ;;
        esac >>"$GITHUB_OUTPUT"
        [ "$status/$INCONCLUSIVE" = 3/pass ] || exit "$status"
