"""Search, fetch details in parallel, and add the best match to a cart, in one script. The products are made up.

python examples/shopping_cart.py
codetools search "add to cart" --tools examples/shopping_cart.py:tools
"""

import asyncio
from typing import Any

from codetools import ToolError, create_code_tools

PRODUCTS: dict[str, dict[str, Any]] = {
    "p1": {"name": "Studio headphones", "price": 180, "rating": 4.8, "stock": 3},
    "p2": {"name": "Travel headphones", "price": 95, "rating": 4.5, "stock": 12},
    "p3": {"name": "Sport headphones", "price": 60, "rating": 4.7, "stock": 0},
    "p4": {"name": "Budget headphones", "price": 25, "rating": 3.9, "stock": 40},
    "p5": {"name": "Desk speaker", "price": 70, "rating": 4.6, "stock": 8},
}
cart: dict[str, int] = {}


def search_products(query: str) -> list[str]:
    return [key for key, product in PRODUCTS.items() if query.lower() in product["name"].lower()]


async def get_product(product_id: str) -> dict[str, Any]:
    if product_id not in PRODUCTS:
        raise ToolError(f"There is no product {product_id}; find one with searchProducts.")
    await asyncio.sleep(0.1)  # as a remote service would take
    return {"id": product_id, **PRODUCTS[product_id]}


async def add_to_cart(product_id: str, quantity: int) -> dict[str, Any]:
    product, wanted = await get_product(product_id), cart.get(product_id, 0) + quantity
    if wanted > product["stock"]:
        raise ToolError(f"Only {product['stock']} are in stock.")
    cart[product_id] = wanted
    return {"added": product["name"], "total": sum(PRODUCTS[key]["price"] * count for key, count in cart.items())}


tools = {
    "searchProducts": {
        "description": "Find products by name, and give their ids",
        "inputSchema": {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
        "execute": search_products,
    },
    "getProductDetails": {
        "description": "A product's id, name, price, rating and stock",
        "inputSchema": {"type": "object", "properties": {"product_id": {"type": "string"}}, "required": ["product_id"]},
        "execute": get_product,
    },
    "addToCart": {
        "description": "Add a product to the shopping cart",
        "inputSchema": {
            "type": "object",
            "properties": {
                "product_id": {"type": "string"},
                "quantity": {"type": "integer", "minimum": 1, "default": 1},
            },
            "required": ["product_id"],
        },
        "execute": add_to_cart,
    },
}

# What a model would send to execute_tools for "buy the best headphones under 100".
SCRIPT = """
import asyncio

ids = await tools.searchProducts(query="headphones")
products = await asyncio.gather(*(tools.getProductDetails(product_id=each) for each in ids))
best = max((p for p in products if p.stock and p.price < 100), key=lambda p: p.rating)
return await tools.addToCart(product_id=best.id)
"""

if __name__ == "__main__":
    print(create_code_tools(tools).execute_sync(SCRIPT))
