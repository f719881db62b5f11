"""Chain two tools in one script: look up the weather, then mail it. The tools are stand-ins, and nothing is sent.

python examples/weather_email.py
codetools repl --tools examples/weather_email.py:tools
"""

from typing import Any

from pydantic import BaseModel, Field

from codetools import ToolError, create_code_tools

READINGS = {"Oslo": (41, "sleet"), "Lagos": (88, "sun"), "Lima": (66, "fog")}
outbox: list[dict[str, str]] = []


class WeatherInput(BaseModel):
    location: str = Field(description="A city, such as Oslo")


async def get_weather(location: str) -> dict[str, Any]:
    if location not in READINGS:
        raise ToolError(f"There is no station in {location}; try {', '.join(READINGS)}.")
    temperature, conditions = READINGS[location]
    return {"location": location, "temperature": temperature, "conditions": conditions}


def send_email(message: dict[str, str]) -> dict[str, Any]:
    outbox.append(message)
    return {"sent": True, "id": len(outbox)}


tools = {
    "getCurrentWeather": {
        "description": "Get the current weather in a location",
        "inputSchema": WeatherInput,
        "execute": get_weather,
    },
    "sendEmail": {
        "description": "Send an email",
        "inputSchema": {
            "type": "object",
            "properties": {"to": {"type": "string"}, "subject": {"type": "string"}, "body": {"type": "string"}},
            "required": ["to", "subject", "body"],
        },
        "execute": send_email,
    },
}

# What a model would send to execute_tools.
SCRIPT = """
weather = await tools.getCurrentWeather(location="Oslo")
return await tools.sendEmail(
    to="ann@example.com",
    subject=f"Weather in {weather.location}",
    body=f"{weather.temperature} F and {weather.conditions}",
)
"""

if __name__ == "__main__":
    print(create_code_tools(tools).execute_sync(SCRIPT))
    print("\nOutbox:", outbox)
