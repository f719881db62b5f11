"""The OpenAPI toolkit against a real Gitea, from the document that it serves."""

import httpx

from codetools import create_code_tools
from codetools.toolkits import openapi_toolkit
from support.databases import gitea

SCRIPT = """
import asyncio, base64
await tools.gitea.createCurrentUserRepo(body={"name": "shop", "auto_init": True})
here = {"owner": "ann", "repo": "shop"}
await asyncio.gather(*[tools.gitea.issueCreateIssue(**here, body={"title": f"Bug {n} & co"}) for n in range(5)])
pages = []
while page := await tools.gitea.issueListIssues(**here, page=len(pages) + 1, limit=2):
    pages.append([issue["title"] for issue in page])
data = bytes(range(256))
upload = {"attachment": {"name": "a.zip", "data": data}}
file = await tools.gitea.issueCreateIssueAttachment(**here, index=1, body=upload)
await tools.gitea.repoCreateFile(**here, filepath="docs/a b.png", body={"content": base64.b64encode(data).decode()})
try:
    await tools.gitea.issueGetIssue(**here, index=99)
except ToolError as error:
    missing = str(error)
return pages, file["browser_download_url"], await tools.gitea.repoGetRawFile(**here, filepath="docs/a b.png"), missing
"""


def test_one_script_makes_a_repository_files_issues_pages_and_uploads():
    with gitea() as (url, token):
        headers = {"Authorization": f"token {token}"}
        kit = openapi_toolkit(f"{url}/swagger.v1.json", name="gitea", base_url=url, headers=headers)
        with create_code_tools([kit]) as tools, httpx.Client(headers=headers, trust_env=False) as client:
            result, asked = tools.execute_sync(SCRIPT), []
            while result.pending and not result.error:
                if result.pending[0].tool == "gitea.issueCreateIssue":
                    assert client.get(f"{url}/api/v1/repos/ann/shop/issues").json() == []
                asked.append(len(result.pending))
                result = tools.resume_sync(result.run_id, {call.id: True for call in result.pending})
            assert result.ok, result.text
            pages, attachment, raw, missing = result.value
            assert asked == [1, 5, 1, 1]
            assert list(map(len, pages)) == [2, 2, 1]
            assert sorted(title for page in pages for title in page) == [f"Bug {n} & co" for n in range(5)]
            assert client.get(attachment).content == raw == bytes(range(256))
            assert "HTTP 404" in missing
            assert token not in repr(result.as_dict())
