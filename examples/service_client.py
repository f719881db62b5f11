"""Run a script here that calls the tools of a service. Start order_desk.py first, and set CODETOOLS_TOKEN.

python examples/service_client.py http://127.0.0.1:8000
"""

import sys

from codetools import create_code_tools, load_tools

url = sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:8000"

tools = create_code_tools(load_tools(url))
result = tools.execute_sync("""
numbers = await tools.find_orders(city="Oslo")
return sum([(await tools.get_order(number)).total for number in numbers])
""")
print(result.text)
